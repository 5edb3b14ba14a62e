// reduce.c: reductions, over axes or over windows. A region that is one of the primitives'
// combiners becomes one fold. Any other is applied to neighbours, round by round, which keeps their
// order.
#include "ir/scalar.h"
#include "stablehlo/lower/lowering.h"

// The primitive that folds result `k`, or TFCL_PARAM.
static tfcl_opcode folding(const tfcl_scalar_function *f, int k) {
  tfcl_opcode op = tfcl_hlo_combiner(f, k);
  return tfcl_is_combiner(op) ? op : TFCL_PARAM;
}

static bool is_identity(tfcl_opcode op, tfcl_value x) {
  return tfcl_is_splat(x) && x->constant.splat.i == tfcl_identity(op, x->dtype).i;
}

static tfcl_value simple_fold(tfcl_builder *b, tfcl_opcode op, tfcl_value x, tfcl_value start,
                              uint32_t axes) {
  tfcl_value y = tfcl_reduce(b, op, tfcl_widen(b, x), axes);
  if (!is_identity(op, start)) y = tfcl_binary(b, op, tfcl_widen(b, start), y);
  return tfcl_convert(b, y, x->dtype);
}

// [folded, kept..].
static tfcl_value lined_up(tfcl_builder *b, tfcl_value x, uint32_t axes) {
  int64_t order[TFCL_MAX_RANK] = {0}, folded = __builtin_popcount(axes), next[] = {folded, 0};
  for (int d = 0; d < x->shape.rank; d++) order[next[tfcl_has_bit(axes, d)]++] = d;
  x = tfcl_transpose(b, x, order);
  tfcl_shape shape = TFCL_SHAPE(tfcl_extent(&x->shape, 0, folded));
  tfcl_shape_extend(&shape, &x->shape, folded, x->shape.rank);
  return tfcl_reshape(b, x, shape);
}

static tfcl_value every_other(tfcl_builder *b, tfcl_value x, int64_t first) {
  tfcl_view_attrs view = tfcl_whole_view(x->shape.rank);
  view.start[0] = first, view.step[0] = 2;
  return tfcl_view(b, x, tfcl_with_size(x->shape, 0, x->shape.dims[0] / 2), view);
}

// Makes `count` values of twice as many: those of the left, and then those of the right.
typedef tfcl_value *pairing(tfcl_builder *b, const tfcl_scalar_function *f, const tfcl_value *both);

// Folds the first axis of each of `rows`, which it overwrites. Null if that is empty.
static tfcl_value *fold_in_pairs(tfcl_builder *b, const tfcl_hlo_use *u, pairing *pair,
                                 const tfcl_scalar_function *f, tfcl_value *rows, int count) {
  tfcl_value *both = TFCL_NEW(b->arena, tfcl_value, 2 * (size_t)count), *tail = NULL;
  for (int64_t length = rows[0]->shape.dims[0]; length && tfcl_hlo_may_repeat(u); length /= 2) {
    if (length % 2) {  // The odd one out joins those of earlier rounds, which lie after it.
      for (int k = 0; k < count; k++)
        both[k] = tfcl_index_axis(b, rows[k], 0, length - 1),
        both[count + k] = tail ? tail[k] : NULL;
      tail = tail ? pair(b, f, both) : tfcl_arena_copy(b->arena, both, count * sizeof(tfcl_value));
    }
    if (length == 1) break;
    for (int k = 0; k < 2 * count; k++) both[k] = every_other(b, rows[k % count], k / count);
    rows = pair(b, f, both);
  }
  return b->error ? NULL : tail;
}

// The operands are `count` tensors of one shape and as many scalars, as the region takes them.
static const tfcl_scalar_function *reducer_of(tfcl_builder *b, const tfcl_hlo_use *u) {
  int count = u->args.outputs;
  tfcl_value *in = u->args.in;
  if (!tfcl_require(b, count && u->args.inputs == 2 * count,
                    "it needs a tensor and a first value for each result"))
    return NULL;
  const tfcl_scalar_function *f = tfcl_hlo_trace(u, 0, 2 * count, count);
  for (int k = 0; k < 2 * count && f; k++) {
    tfcl_require_shape(b, in[k], k < count ? in[0]->shape : TFCL_SCALAR,
                       k < count ? "every tensor" : "a first value");
    in[k] = tfcl_convert(b, in[k], f->results.at[k % count]->dtype);
  }
  return b->error ? NULL : f;
}

static tfcl_value fold(tfcl_builder *b, const tfcl_hlo_use *u, const tfcl_scalar_function *f,
                       uint32_t axes) {
  int count = u->args.outputs, simple = 0;
  tfcl_value *in = u->args.in, *out = u->args.out;
  while (simple < count && folding(f, simple) != TFCL_PARAM) simple++;
  for (int k = 0; k < count; k++)
    out[k] = simple == count ? simple_fold(b, folding(f, k), in[k], in[count + k], axes)
                             : lined_up(b, in[k], axes);
  if (simple == count || b->error) return out[0];
  tfcl_shape shape = tfcl_without_axis(&out[0]->shape, 0);
  const tfcl_value *totals = fold_in_pairs(b, u, tfcl_hlo_apply, f, out, count);
  for (int k = 0; k < count; k++) {
    in[k] = tfcl_broadcast(b, in[count + k], shape);
    if (totals) in[count + k] = totals[k];
  }
  totals = totals ? tfcl_hlo_apply(b, f, in) : in;
  for (int k = 0; k < count; k++) out[k] = totals[k];
  return out[0];
}

static tfcl_value reduce(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_scalar_function *f = reducer_of(b, u);
  if (!f) return NULL;
  uint32_t axes = 0;
  tfcl_hlo_axes(b, u, "dimensions", u->args.in[0]->shape.rank, &axes);
  return fold(b, u, f, axes);
}

// A window over a tensor that is reshaped to have a batch axis before the first that it slides on.
typedef struct {
  tfcl_window window;
  tfcl_shape input, output;  // The first has that batch.
} sliding;

static bool is_idle(const tfcl_window_dim *s) {
  return s->size == 1 && s->stride == 1 && s->base_dilation == 1 && !s->padded &&
         s->output == s->input;
}

static sliding sliding_of(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_shape *shape = &u->args.in[0]->shape;
  int first = 0, end = (int)shape->rank;
  tfcl_window_dim slides[TFCL_MAX_RANK];
  tfcl_hlo_window_dims(b, u, "base_dilations", "window_dilations", end, shape->dims,
                       tfcl_hlo_numbers(b, u, "window_dimensions", end, 1, 0), slides);
  sliding s = {.output = *shape};
  while (first < end && is_idle(&slides[first])) first++;
  while (first < end && is_idle(&slides[end - 1])) end--;
  s.input = TFCL_SHAPE(tfcl_extent(shape, 0, first));
  tfcl_shape_extend(&s.input, shape, first, shape->rank);
  if (s.input.rank + end - first >= TFCL_MAX_RANK)
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "this needs more than %d axes", TFCL_MAX_RANK);
  for (int d = first; d < end; d++)
    s.window.along[s.window.count++] = slides[d], s.output.dims[d] = slides[d].output;
  return s;
}

// A running total is written as a window as long as its axis, padded on one side. Null for others.
static tfcl_value as_scan(tfcl_builder *b, const tfcl_hlo_use *u, const tfcl_scalar_function *f,
                          const sliding *s) {
  const tfcl_window_dim *along = &s->window.along[0];
  tfcl_value x = u->args.in[0];
  tfcl_opcode op = folding(f, 0);
  if (u->args.outputs > 1 || op == TFCL_PARAM || x->dtype == TFCL_BOOL ||
      !is_identity(op, u->args.in[1]) || s->window.count != 1 || along->size != along->input ||
      along->output != along->input ||
      along->stride + along->dilation + along->base_dilation != 3 ||
      (along->low && along->low != along->size - 1))
    return NULL;
  uint32_t backwards = along->low ? 0 : 2;
  tfcl_value lines = tfcl_reverse(b, tfcl_reshape(b, tfcl_widen(b, x), s->input), backwards);
  return tfcl_convert(b, tfcl_reverse(b, tfcl_scan(b, op, lines, 1), backwards), x->dtype);
}

static tfcl_value reduce_window(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_scalar_function *f = reducer_of(b, u);
  if (!f) return NULL;
  int count = u->args.outputs;
  sliding s = sliding_of(b, u);
  if (b->error) return NULL;
  if (!(u->args.out[0] = as_scan(b, u, f, &s))) {
    for (int k = 0; k < count; k++)
      u->args.in[k] = tfcl_filled_patches(b, tfcl_reshape(b, u->args.in[k], s.input), &s.window,
                                          u->args.in[count + k]);
    fold(b, u, f, tfcl_taps(&s.window));
  }
  for (int k = 0; k < count && !b->error; k++)
    u->args.out[k] = tfcl_reshape(b, u->args.out[k], s.output);
  return u->args.out[0];
}

// Each side is an element and the number of its tap, which is -1 in the padding.
static tfcl_value *keep_selected(tfcl_builder *b, const tfcl_scalar_function *f,
                                 const tfcl_value *both) {
  tfcl_value zero = tfcl_number(b, both[1], 0), *kept = TFCL_NEW(b->arena, tfcl_value, 2);
  tfcl_value preferred = tfcl_hlo_apply(b, f, (tfcl_value[]){both[0], both[2]})[0];
  tfcl_value left =
      tfcl_or(b, tfcl_lt(b, both[3], zero), tfcl_and(b, tfcl_le(b, zero, both[1]), preferred));
  for (int k = 0; k < 2; k++) kept[k] = tfcl_select(b, left, both[k], both[2 + k]);
  return kept;
}

// For each window, the number of the selected tap.
static tfcl_value select_taps(tfcl_builder *b, const tfcl_hlo_use *u,
                              const tfcl_scalar_function *select, const sliding *s) {
  tfcl_value patches = tfcl_patches(b, tfcl_reshape(b, u->args.in[0], s->input), &s->window, 0);
  tfcl_value inside =
      tfcl_patches(b, tfcl_broadcast(b, tfcl_integer(b, TFCL_BOOL, true), s->input), &s->window, 0);
  tfcl_value taps =
      tfcl_where_else(b, inside, tfcl_number_taps(b, patches->shape, &s->window, false), -1);
  tfcl_value rows[] = {lined_up(b, patches, tfcl_taps(&s->window)),
                       lined_up(b, taps, tfcl_taps(&s->window))};
  const tfcl_value *selected = fold_in_pairs(b, u, keep_selected, select, rows, 2);
  return selected ? selected[1] : taps;
}

// Each element gathers from the windows that selected it, so nothing is scattered.
static tfcl_value select_and_scatter(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_scalar_function *select = tfcl_hlo_trace(u, 0, 2, 1),
                             *scatter = tfcl_hlo_trace(u, 1, 2, 1);
  sliding s = sliding_of(b, u);
  tfcl_require_shape(b, u->args.in[1], s.output, "the source");
  if (!tfcl_require_rank(b, u->args.in[2], 0, "the first value")) return NULL;
  tfcl_opcode op = folding(scatter, 0);
  if (op == TFCL_PARAM)
    return tfcl_fail(b, TFCL_UNIMPLEMENTED,
                     "its second region must be one addition, product, extreme, and or or");
  tfcl_dtype dtype = scatter->results.at[0]->dtype;
  tfcl_window backward = tfcl_backward_window(s.window);
  tfcl_value winners = tfcl_patches(b, select_taps(b, u, select, &s), &backward, -1);
  tfcl_value won = tfcl_eq(b, winners, tfcl_number_taps(b, winners->shape, &s.window, true));
  tfcl_value source = tfcl_reshape(b, tfcl_convert(b, u->args.in[1], dtype),
                                   tfcl_window_output(s.input, &s.window));
  tfcl_value shares = tfcl_select(b, won, tfcl_patches(b, source, &backward, 0),
                                  tfcl_splat(b, dtype, TFCL_SCALAR, tfcl_identity(op, dtype)));
  tfcl_value y =
      simple_fold(b, op, shares, tfcl_convert(b, u->args.in[2], dtype), tfcl_taps(&s.window));
  return tfcl_reshape(b, y, u->args.in[0]->shape);
}

const tfcl_hlo_def tfcl_hlo_reduce_ops[] = {
    {"stablehlo.reduce", reduce, TFCL_HLO_ANY, TFCL_HLO_ANY, 1},
    {"stablehlo.reduce_window", reduce_window, TFCL_HLO_ANY, TFCL_HLO_ANY, 1},
    {"stablehlo.select_and_scatter", select_and_scatter, 3, 1, 2},
    {0},
};
