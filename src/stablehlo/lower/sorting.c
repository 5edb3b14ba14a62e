// sorting.c: sort and top-k. The primitive sorts by a key, so a comparator is taken apart into the
// keys that it compares in turn.
#include "ops/lib/indexing.h"
#include "stablehlo/lower/lowering.h"

typedef struct {
  tfcl_value value;  // In the comparator, of the left arguments.
  bool descending;
} key;

typedef struct {
  const tfcl_value *mirrored;  // Per node of the left arguments alone: the same of the right ones.
  TFCL_LIST(key) keys;         // The most significant first.
  tfcl_arena *arena;
} analysis;

// Whether `x` compares one key of the left with the same of the right.
static bool find_key(const analysis *a, tfcl_value x, key *found) {
  for (int side = 0; side < 2 && tfcl_is_comparison(x->op); side++) {
    *found = (key){x->in[side], side};
    if (a->mirrored[x->in[side]->id] == x->in[!side]) return true;
  }
  return false;
}

// Of `tie && rest`, where `tie` says that the keys are equal: the rest. Otherwise null.
static tfcl_value after_tie(const analysis *a, tfcl_value x, key first) {
  key tied;
  for (int side = 0; side < 2 && x->op == TFCL_AND; side++)
    if (x->in[side]->op == TFCL_EQ && find_key(a, x->in[side], &tied) && tied.value == first.value)
      return x->in[!side];
  return NULL;
}

// Takes `less`, or `less || (tie && rest)`.
static bool find_keys(analysis *a, tfcl_value x) {
  for (key found; x;) {
    if (x->op == TFCL_LT || x->op == TFCL_LE) {
      if (!find_key(a, x, &found)) return false;
      TFCL_PUSH(a->arena, a->keys, found);
      return true;
    }
    int side = x->op == TFCL_OR && x->in[0]->op != TFCL_LT;
    if (x->op != TFCL_OR || x->in[side]->op != TFCL_LT || !find_key(a, x->in[side], &found))
      return false;
    TFCL_PUSH(a->arena, a->keys, found);
    x = after_tie(a, x->in[!side], found);
  }
  return false;
}

// [lines, length], and back again.
static tfcl_value as_lines(tfcl_builder *b, tfcl_value x, int64_t axis) {
  x = tfcl_move_axis(b, x, axis, x->shape.rank - 1);
  int64_t last = tfcl_max_i64(x->shape.rank - 1, 0);
  return tfcl_reshape(b, x, TFCL_SHAPE(tfcl_extent(&x->shape, 0, last), x->shape.dims[last]));
}

static tfcl_value from_lines(tfcl_builder *b, tfcl_value lines, const tfcl_shape *shape,
                             int64_t axis) {
  tfcl_shape moved = tfcl_without_axis(shape, axis);
  tfcl_shape_add(&moved, lines->shape.dims[1]);
  return tfcl_move_axis(b, tfcl_reshape(b, lines, moved), shape->rank - 1, axis);
}

static tfcl_value sort(tfcl_builder *b, const tfcl_hlo_use *u) {
  int count = u->args.inputs;
  if (!tfcl_require(b, count && count == u->args.outputs, "it needs an operand for each result"))
    return NULL;
  tfcl_shape shape = u->args.in[0]->shape;
  int64_t axis =
      tfcl_axis(b, tfcl_hlo_numbers(b, u, "dimension", 1, -TFCL_MAX_RANK, -1)[0], shape.rank);
  tfcl_scalar_function *f = tfcl_hlo_trace(u, 0, 2 * count, 1);
  if (!f) return NULL;
  tfcl_value *lines = TFCL_NEW(b->arena, tfcl_value, 2 * (size_t)count),
             *rights = TFCL_NEW(b->arena, tfcl_value, 2 * (size_t)count);
  for (int64_t k = 0; k < count; k++) {
    tfcl_require_shape(b, u->args.in[k], shape, "every operand");
    lines[2 * k] = as_lines(b, u->args.in[k], axis);
    rights[2 * k] = f->b.graph.params.at[2 * k + 1].value;
  }
  const tfcl_value *values = tfcl_hlo_substitute(b, f, lines);
  analysis a = {tfcl_hlo_substitute(&f->b, f, rights), .arena = b->arena};
  if (b->error || f->b.error || f->results.at[0]->dtype != TFCL_BOOL ||
      !find_keys(&a, f->results.at[0]))
    return tfcl_fail(b, TFCL_UNIMPLEMENTED,
                     "its comparator must compare keys of the two sides, one after another");

  tfcl_value order = NULL;  // Sorts are stable, so the least significant key goes first.
  for (int i = a.keys.count - 1; i >= 0 && tfcl_hlo_may_repeat(u); i--) {
    tfcl_value keys = tfcl_broadcast(b, values[a.keys.at[i].value->id], lines[0]->shape);
    tfcl_value step = tfcl_argsort(b, order ? tfcl_gather(b, keys, order, 1) : keys,
                                   a.keys.at[i].descending, shape.dims[axis]);
    order = order ? tfcl_gather(b, order, step, 1) : step;
  }
  for (int64_t k = 0; k < count && order; k++)
    u->args.out[k] = from_lines(b, tfcl_gather(b, lines[2 * k], order, 1), &shape, axis);
  return u->args.out[0];
}

static tfcl_value top_k(tfcl_builder *b, const tfcl_hlo_use *u) {
  const tfcl_shape *shape = &u->args.in[0]->shape;
  int64_t axis = tfcl_axis(b, -1, shape->rank),
          count = tfcl_hlo_number(b, u, "k", shape->dims[axis] + 1);
  if (b->error) return NULL;
  tfcl_value lines = as_lines(b, u->args.in[0], axis);
  tfcl_value order = tfcl_argsort(
      b, tfcl_dtype_in(lines->dtype, TFCL_FLOATS) ? tfcl_hlo_total_order(b, lines) : lines, true,
      count);
  u->args.out[1] = from_lines(b, order, shape, axis);
  return from_lines(b, tfcl_gather(b, lines, order, 1), shape, axis);
}

const tfcl_hlo_def tfcl_hlo_sort_ops[] = {
    {"stablehlo.sort", sort, TFCL_HLO_ANY, TFCL_HLO_ANY, 1},
    {"chlo.top_k", top_k, 1, 2},
    {0},
};
