// scatters.c: makes a GPU's scatters parallel and deterministic. The indices are sorted, so that
// each row's updates are adjacent. Where those cross into another chunk, that chunk's are reduced
// to one update, and all such are scattered afterwards in the same way.
#include "compiler/gpu/gpu.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/scalar.h"

enum {
  CHUNK = 256,  // The most updates that one work-item applies.
  // Up to this many indices, and comparisons of them, a search of all is cheaper than a sort.
  MAX_SEARCHED = 1024,
  MAX_COMPARISONS = 1 << 28,
};

static tfcl_value take(tfcl_builder *b, tfcl_value x, tfcl_value positions) {
  tfcl_shape shape = x->shape;
  shape.dims[0] = tfcl_size(positions);
  return tfcl_gather(b, x, tfcl_broadcast_along(b, positions, shape, 0), 0);
}

static tfcl_value or_none(tfcl_builder *b, tfcl_value condition, tfcl_value indices) {
  return tfcl_select(b, condition, indices, tfcl_integer(b, indices->dtype, -1));
}

// Whether the index at each position is also at that position of `others`, which may be out of
// range.
static tfcl_value repeats(tfcl_builder *b, tfcl_value indices, tfcl_value own, tfcl_value others) {
  tfcl_value inside =
      tfcl_with_integer(b, TFCL_LT, tfcl_bitcast(b, others, TFCL_U32), tfcl_size(indices));
  return tfcl_and(b, inside, tfcl_eq(b, own, take(b, indices, others)));
}

// What combines several updates into one with the same effect, or TFCL_REPLACE if nothing does.
static tfcl_opcode merging_op(const tfcl_node *x) {
  tfcl_opcode op = x->reduction.combiner;
  if (op == TFCL_SUB) op = TFCL_ADD;
  return tfcl_is_combiner(op) && !tfcl_dtype_in(x->dtype, TFCL_HALVES) ? op : TFCL_REPLACE;
}

static tfcl_value scatter_adjacent(tfcl_builder *b, tfcl_node x) {
  tfcl_value indices = x.in[1], updates = x.in[2],
             positions = tfcl_iota(b, TFCL_I32, indices->shape, 0);
  if (x.reduction.combiner == TFCL_REPLACE) {
    tfcl_value replaced =
        repeats(b, indices, indices, tfcl_with_integer(b, TFCL_ADD, positions, 1));
    x.in[1] = or_none(b, tfcl_unary(b, TFCL_NOT, replaced), indices);
    x.reduction.duplicates = TFCL_NO_DUPLICATES;
    return tfcl_add_node(b, x);
  }
  tfcl_opcode op = merging_op(&x);
  if (tfcl_size(indices) <= CHUNK || op == TFCL_REPLACE) return tfcl_add_node(b, x);
  tfcl_value before_chunk =
      tfcl_with_integer(b, TFCL_SUB, tfcl_with_integer(b, TFCL_AND, positions, -CHUNK), 1);
  tfcl_value carried = repeats(b, indices, indices, before_chunk);
  x.in[1] = or_none(b, tfcl_unary(b, TFCL_NOT, carried), indices);
  x.in[0] = tfcl_add_node(b, x);

  tfcl_value identity = tfcl_splat(b, x.dtype, TFCL_SCALAR, tfcl_identity(op, x.dtype));
  tfcl_value terms =
      tfcl_select(b, tfcl_broadcast_along(b, carried, updates->shape, 0), updates, identity);
  x.in[2] = tfcl_reduce_splits(b, op, terms, 1, CHUNK);
  tfcl_value starts = tfcl_with_integer(
      b, TFCL_MUL, tfcl_iota(b, TFCL_I32, TFCL_SHAPE(x.in[2]->shape.dims[0]), 0), CHUNK);
  tfcl_value rows = take(b, indices, starts);
  x.in[1] = or_none(b, repeats(b, indices, rows, tfcl_with_integer(b, TFCL_SUB, starts, 1)), rows);
  return b->error ? x.in[0] : scatter_adjacent(b, x);
}

tfcl_value tfcl_sort_scatters(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op != TFCL_SCATTER || tfcl_on_cpu(unit->target) ||
      node.reduction.duplicates == TFCL_NO_DUPLICATES || tfcl_scatters_atomically(&node))
    return tfcl_add_node(b, node);
  if (node.reduction.duplicates == TFCL_ANY_DUPLICATES) {
    int64_t count = tfcl_size(node.in[1]);
    if (count <= MAX_SEARCHED && count * tfcl_size(node.in[2]) <= MAX_COMPARISONS)
      return tfcl_add_node(b, node);
    tfcl_value keys =
        tfcl_with_integer(b, TFCL_MIN, tfcl_bitcast(b, node.in[1], TFCL_U64), node.shape.dims[0]);
    if (node.shape.dims[0] <= UINT32_MAX) keys = tfcl_convert(b, keys, TFCL_U32);
    tfcl_value order = tfcl_sort_order(b, tfcl_reshape(b, keys, TFCL_SHAPE(1, count)), count);
    for (int k = 1; k < 3; k++)
      node.in[k] = take(b, node.in[k], tfcl_reshape(b, order, TFCL_SHAPE(count)));
    node.reduction.duplicates = TFCL_ADJACENT_DUPLICATES;
  }
  return scatter_adjacent(b, node);
}
