// tiles.c: makes tiles of scores in a kernel's body. Masks, biases and dropout are computed there
// too, so that the kernel's inputs are only tensors that are in memory anyway, or small.
#include <math.h>

#include "compiler/rewrite/attention/attention.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/shape.h"

enum { CHEAP = 8, MAX_INLINED_DEPTH = 48, MAX_VARYING_DEPTH = 8 };

static tfcl_value recall(const tfcl_memo *memo, tfcl_value x) {
  int position = tfcl_map_get(&memo->positions, &x->id, sizeof x->id);
  return position < 0 || !memo->values.at ? NULL : memo->values.at[position];
}

static tfcl_value remember(tfcl_memo *memo, tfcl_value x, tfcl_value value) {
  tfcl_map_add(&memo->positions, &x->id, sizeof x->id,
               TFCL_PUSH(memo->positions.arena, memo->values, value));
  return value;
}

void tfcl_move_tiles(tfcl_attention_body *t, int axis, tfcl_value indices) {
  t->indices[axis] = indices, t->peak = NULL;
  t->scores = (tfcl_memo){{t->b->arena}};
}

static bool should_inline(const tfcl_attention_body *t, tfcl_value x, bool is_matrix) {
  const int64_t *sizes = t->kernel->attention->sizes;
  if (tfcl_is_splat(x) || x->op == TFCL_IOTA || tfcl_is_transparent(x)) return true;
  if (is_matrix || tfcl_barrier_of(x) || !(tfcl_is_elementwise(x->op) || x->op == TFCL_RANDOM))
    return false;
  int tensors = 0;
  for (int k = 0; k < tfcl_operands(x); k++) tensors += !tfcl_is_splat(x->in[k]);
  return tfcl_size(x) >= sizes[0] * sizes[1] ||
         (tensors == 1 && tfcl_primitives[x->op].cost <= CHEAP);
}

// The body's tensor for a node of the graph.
static tfcl_value tensor_of(tfcl_attention_body *t, tfcl_value x, bool is_matrix, int depth) {
  if (recall(&t->tensors, x)) return recall(&t->tensors, x);
  if (depth == MAX_INLINED_DEPTH || !should_inline(t, x, is_matrix)) {
    TFCL_PUSH(t->b->arena, t->kernel->inputs, x);
    return remember(&t->tensors, x, tfcl_add_param(t->b, x->dtype, x->shape, false));
  }
  tfcl_node node = *x;
  for (int k = 0; k < tfcl_operands(x); k++)
    node.in[k] = tensor_of(t, x->in[k], is_matrix, depth + 1);
  return remember(&t->tensors, x, tfcl_add_node(t->b, node));
}

// Whether the elements of `x` may differ along an axis.
static bool varies(tfcl_value x, int64_t axis, int depth) {
  if (axis < 0 || x->shape.dims[axis] == 1 || tfcl_is_splat(x)) return false;
  if (x->op == TFCL_VIEW) return varies(x->in[0], x->view.axis[axis], depth);
  if (!tfcl_is_elementwise(x->op) || depth == MAX_VARYING_DEPTH) return true;
  for (int k = 0; k < tfcl_operands(x); k++)
    if (varies(x->in[k], axis, depth + 1)) return true;
  return false;
}

// Loads from the current one of the matrices in `x`, each of which may serve several of the scores.
static tfcl_value load(const tfcl_attention_body *t, tfcl_value x, tfcl_value rows,
                       tfcl_value columns) {
  tfcl_builder *b = t->b;
  if (b->error) return x;
  x = tfcl_reshape(b, x, tfcl_collapse(&x->shape, 0, x->shape.rank - 2));
  int64_t sharing = t->kernel->attention->batch / x->shape.dims[0];
  tfcl_value matrix =
      sharing > 1 ? tfcl_div(b, t->batch, tfcl_run_time_size(b, sharing)) : t->batch;
  return tfcl_load_tile(b, x, (tfcl_value[]){matrix, rows, columns});
}

tfcl_value tfcl_matrix_tile(tfcl_attention_body *t, tfcl_value x, int axis, bool transposed) {
  tfcl_builder *b = t->b;
  tfcl_value tensor = tensor_of(t, x, true, 0);
  // Widening the tile and not the tensor lets a matrix unit take it.
  for (tfcl_dtype half = TFCL_F16; half <= TFCL_BF16 && tensor->dtype == TFCL_F32; half++)
    if (tfcl_narrow(b, tensor, half)) tensor = tfcl_narrow(b, tensor, half);
  if (transposed) tensor = tfcl_swap_last_axes(b, tensor);
  tfcl_shape depth = TFCL_SHAPE(x->shape.dims[x->shape.rank - 1 - transposed]);
  return tfcl_convert(b, load(t, tensor, t->indices[axis], tfcl_iota(b, TFCL_I32, depth, 0)),
                      TFCL_F32);
}

tfcl_value tfcl_row_tile(tfcl_attention_body *t, tfcl_value x) {
  const tfcl_attention *a = t->kernel->attention;
  tfcl_value rows =
      tfcl_reshape(t->b, tensor_of(t, x, false, 0), TFCL_SHAPE(a->batch, a->sizes[0]));
  if (t->b->error) return rows;
  return tfcl_load_tile(t->b, rows, (tfcl_value[]){t->batch, t->indices[TFCL_QUERIES]});
}

static tfcl_shape tile_shape(const tfcl_attention_body *t) {
  return TFCL_SHAPE(tfcl_size(t->indices[0]), tfcl_size(t->indices[1]));
}

tfcl_value tfcl_operand_tile(tfcl_attention_body *t, tfcl_value user, tfcl_value x) {
  tfcl_builder *b = t->b;
  tfcl_shape shape = tile_shape(t);
  if (t->s->info[x->id].attention) return tfcl_score_tile(t, x);
  if (tfcl_is_splat(x)) return tfcl_splat(b, x->dtype, shape, x->constant.splat);
  // What waits for this very kernel is a factor that the online softmax applies at the end.
  if (t->s->info[x->id].level > t->kernel->level)
    return tfcl_broadcast(b, tfcl_number(b, x, 1), shape);
  bool transposed = t->s->info[user->id].transposed;
  tfcl_value indices[2];
  for (int axis = 0; axis < 2; axis++)
    indices[axis != transposed] = varies(x, tfcl_score_axis(t->s, user, axis), 0)
                                      ? t->indices[axis]
                                      : tfcl_splat(b, TFCL_I32, TFCL_SHAPE(1), (tfcl_scalar){0});
  tfcl_value tile = load(t, tensor_of(t, x, false, 0), indices[0], indices[1]);
  return tfcl_broadcast(b, transposed ? tfcl_swap_last_axes(b, tile) : tile, shape);
}

tfcl_value tfcl_below_peak(tfcl_builder *b, tfcl_value x, tfcl_value peak) {
  return tfcl_select(b, tfcl_eq(b, peak, tfcl_number(b, peak, -INFINITY)), tfcl_number(b, x, 0),
                     tfcl_sub(b, x, peak));
}

static tfcl_value make_scores(tfcl_attention_body *t, tfcl_value x) {
  tfcl_builder *b = t->b;
  const tfcl_attention *a = t->kernel->attention;
  if (tfcl_is_view(x->op)) return tfcl_score_tile(t, x->in[0]);
  if (x == a->exponential && t->peak)
    return tfcl_unary(b, TFCL_EXP, tfcl_below_peak(b, tfcl_score_tile(t, a->peak->in[0]), t->peak));
  if (x->op == TFCL_DOT) {
    bool transposed = t->s->info[x->id].transposed;
    tfcl_value queries = tfcl_matrix_tile(t, x->in[transposed], TFCL_QUERIES, transposed);
    tfcl_value keys = tfcl_matrix_tile(t, x->in[!transposed], TFCL_KEYS, !transposed);
    return b->error ? keys : tfcl_dot(b, queries, tfcl_swap_last_axes(b, keys), 0, 1);
  }
  tfcl_node node = *x;
  node.shape = tile_shape(t);
  for (int k = 0; k < tfcl_operands(x); k++) node.in[k] = tfcl_operand_tile(t, x, x->in[k]);
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_score_tile(tfcl_attention_body *t, tfcl_value x) {
  tfcl_value known = recall(&t->scores, x);
  return known ? known : remember(&t->scores, x, make_scores(t, x));
}
