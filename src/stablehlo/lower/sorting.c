// sorting.c: sort and top-k. The IR sorts by key, so a comparator is decomposed into its keys.
#include "ops/lib/indexing.h"
#include "stablehlo/lower/lowering.h"

typedef struct {
  tfcl_value value;  // A node of the comparator that depends on the left arguments.
  bool descending;
} sort_key;

typedef struct {
  const tfcl_value *mirrored;  // By node id: the same expression on the right arguments.
  TFCL_LIST(sort_key) keys;    // The most significant first.
  tfcl_arena *arena;
} key_matcher;

// Matches a comparison of an expression of the left arguments with the same one of the right.
static bool match_key(const key_matcher *a, tfcl_value x, sort_key *found) {
  for (int side = 0; side < 2 && tfcl_is_comparison(x->op); side++) {
    *found = (sort_key){x->in[side], side};
    if (a->mirrored[x->in[side]->id] == x->in[!side]) return true;
  }
  return false;
}

// Matches `lhs_key == rhs_key && rest` for the key `first`. Returns `rest`, or null.
static tfcl_value match_tie(const key_matcher *a, tfcl_value x, sort_key first) {
  sort_key tied;
  for (int side = 0; side < 2 && x->op == TFCL_AND; side++)
    if (x->in[side]->op == TFCL_EQ && match_key(a, x->in[side], &tied) && tied.value == first.value)
      return x->in[!side];
  return NULL;
}

// Matches `less`, or `less || (tie && rest)`, and appends the keys.
static bool match_keys(key_matcher *a, tfcl_value x) {
  for (sort_key found; x;) {
    if (x->op == TFCL_LT || x->op == TFCL_LE) {
      if (!match_key(a, x, &found)) return false;
      TFCL_PUSH(a->arena, a->keys, found);
      return true;
    }
    int side = x->op == TFCL_OR && x->in[0]->op != TFCL_LT;
    if (x->op != TFCL_OR || x->in[side]->op != TFCL_LT || !match_key(a, x->in[side], &found))
      return false;
    TFCL_PUSH(a->arena, a->keys, found);
    x = match_tie(a, x->in[!side], found);
  }
  return false;
}

// Moves `axis` last and collapses the others, giving [rows, length]. from_rows() is the inverse.
static tfcl_value to_rows(tfcl_builder *b, tfcl_value x, int64_t axis) {
  x = tfcl_move_axis(b, x, axis, x->shape.rank - 1);
  int64_t last = tfcl_max_i64(x->shape.rank - 1, 0);
  return tfcl_reshape(b, x, TFCL_SHAPE(tfcl_extent(&x->shape, 0, last), x->shape.dims[last]));
}

static tfcl_value from_rows(tfcl_builder *b, tfcl_value rows, const tfcl_shape *shape,
                            int64_t axis) {
  tfcl_shape moved = tfcl_without_axis(shape, axis);
  tfcl_shape_add(&moved, rows->shape.dims[1]);
  return tfcl_move_axis(b, tfcl_reshape(b, rows, moved), shape->rank - 1, axis);
}

static tfcl_value sort(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  int count = ctx->args.inputs;
  if (!tfcl_require(b, count && count == ctx->args.outputs, "expected one operand per result"))
    return NULL;
  tfcl_shape shape = ctx->args.in[0]->shape;
  int64_t axis =
      tfcl_axis(b, tfcl_hlo_ints(b, ctx, "dimension", 1, -TFCL_MAX_RANK, -1)[0], shape.rank);
  tfcl_scalar_fn *f = tfcl_hlo_trace(ctx, 0, 2 * count, 1);
  if (!f) return NULL;
  tfcl_value *rows = TFCL_NEW(b->arena, tfcl_value, 2 * (size_t)count),
             *rights = TFCL_NEW(b->arena, tfcl_value, 2 * (size_t)count);
  int *lefts = TFCL_NEW(b->arena, int, count);  // Each operand's argument of the comparator.
  for (int k = 0, part = 0; k < count; k++) {
    int parts = 1 + ctx->types[k].is_complex;  // Both parts of a left argument come first.
    lefts[k] = 2 * k - part, part = (part + 1) % parts;
    tfcl_require_shape(b, ctx->args.in[k], shape, "every operand");
    rows[lefts[k]] = to_rows(b, ctx->args.in[k], axis);
    rights[lefts[k]] = f->b.graph.params.at[lefts[k] + parts].value;
  }
  const tfcl_value *values = tfcl_hlo_substitute(b, f, rows);
  key_matcher a = {tfcl_hlo_substitute(&f->b, f, rights), .arena = b->arena};
  if (b->error || f->b.error || f->results.at[0]->dtype != TFCL_BOOL ||
      !match_keys(&a, f->results.at[0]))
    return tfcl_fail(b, TFCL_UNIMPLEMENTED, "the comparator must compare keys lexicographically");

  tfcl_value order = NULL;  // Sorts are stable, so the least significant key goes first.
  for (int i = a.keys.count - 1; i >= 0 && tfcl_hlo_charge_step(ctx); i--) {
    tfcl_value keys = tfcl_broadcast(b, values[a.keys.at[i].value->id], rows[0]->shape);
    tfcl_value step = tfcl_argsort(b, order ? tfcl_gather(b, keys, order, 1) : keys,
                                   a.keys.at[i].descending, shape.dims[axis]);
    order = order ? tfcl_gather(b, order, step, 1) : step;
  }
  for (int64_t k = 0; k < count && order; k++)
    ctx->args.out[k] = from_rows(b, tfcl_gather(b, rows[lefts[k]], order, 1), &shape, axis);
  return ctx->args.out[0];
}

static tfcl_value top_k(tfcl_builder *b, const tfcl_hlo_ctx *ctx) {
  const tfcl_shape *shape = &ctx->args.in[0]->shape;
  int64_t axis = tfcl_axis(b, -1, shape->rank),
          count = tfcl_hlo_index(b, ctx, "k", shape->dims[axis] + 1);
  if (b->error) return NULL;
  tfcl_value rows = to_rows(b, ctx->args.in[0], axis);
  tfcl_value keys = tfcl_dtype_in(rows->dtype, TFCL_FLOATS) ? tfcl_hlo_total_order(b, rows) : rows;
  tfcl_value order = tfcl_argsort(b, keys, true, count);
  ctx->args.out[1] = from_rows(b, order, shape, axis);
  return from_rows(b, tfcl_gather(b, rows, order, 1), shape, axis);
}

const tfcl_hlo_def tfcl_hlo_sort_ops[] = {
    {"stablehlo.sort", sort, TFCL_HLO_ANY, TFCL_HLO_ANY, 1, TFCL_HLO_EXPANDS},
    {"chlo.top_k", top_k, 1, 2},
    {0},
};
