// constructors.c: the builder's constructors for arithmetic, reductions and indexing.
#include <inttypes.h>

#include "ir/builder.h"
#include "ir/interpret.h"

// Each element of a concatenation tests every part, so long ones are built as a tree.
enum { CONCAT_FAN_IN = 8 };

bool tfcl_require_int32_positions(tfcl_builder *b, int64_t count, const char *what) {
  if (tfcl_index_type(count) != TFCL_I32)
    tfcl_fail(b, TFCL_UNIMPLEMENTED,
              "%" PRId64 " elements are too many for the int32 positions of %s", count, what);
  return !b->error;
}

static tfcl_value elementwise(tfcl_builder *b, tfcl_node node) {
  int count = tfcl_operands(&node);
  for (int k = 0; k < count; k++) {
    tfcl_shape before = node.shape;
    if (!tfcl_broadcast_shape(&before, &node.in[k]->shape, &node.shape))
      return tfcl_fail(b, TFCL_INVALID_ARGUMENT, "Incompatible shapes: %s vs. %s",
                       tfcl_shape_text(b->arena, &before),
                       tfcl_shape_text(b->arena, &node.in[k]->shape));
  }
  for (int k = 0; k < count; k++) node.in[k] = tfcl_broadcast(b, node.in[k], node.shape);
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_unary(tfcl_builder *b, tfcl_opcode op, tfcl_value x) {
  return tfcl_add_node(b, tfcl_make_node(op, x->dtype, x->shape, x, NULL));
}

tfcl_value tfcl_binary(tfcl_builder *b, tfcl_opcode op, tfcl_value x, tfcl_value y) {
  return elementwise(
      b, tfcl_make_node(op, tfcl_is_comparison(op) ? TFCL_BOOL : x->dtype, x->shape, x, y));
}

tfcl_value tfcl_select(tfcl_builder *b, tfcl_value condition, tfcl_value on_true,
                       tfcl_value on_false) {
  tfcl_node node = tfcl_make_node(TFCL_SELECT, on_true->dtype, on_true->shape, condition, on_true);
  node.in[2] = on_false;
  return elementwise(b, node);
}

tfcl_value tfcl_convert(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype) {
  if (x->dtype == dtype) return x;
  return tfcl_add_node(b, tfcl_make_node(TFCL_CONVERT, dtype, x->shape, x, NULL));
}

tfcl_value tfcl_bitcast(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype) {
  if (x->dtype == dtype) return x;
  return tfcl_add_node(b, tfcl_make_node(TFCL_BITCAST, dtype, x->shape, x, NULL));
}

tfcl_value tfcl_reduce(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, uint32_t axes) {
  if (!axes) return x;
  tfcl_node node = tfcl_make_node(TFCL_REDUCE, x->dtype, TFCL_SCALAR, x, NULL);
  for (int d = 0; d < x->shape.rank; d++)
    if (!tfcl_has_bit(axes, d)) tfcl_shape_add(&node.shape, x->shape.dims[d]);
  node.reduction = (tfcl_reduction_attrs){.combiner = combiner, .axes = axes};
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_reduce_splits(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, uint32_t axes,
                              int64_t split_size) {
  tfcl_node node = tfcl_make_node(TFCL_REDUCE, x->dtype, TFCL_SHAPE(0), x, NULL);
  for (int d = 0; d < x->shape.rank; d++)
    if (!tfcl_has_bit(axes, d)) tfcl_shape_add(&node.shape, x->shape.dims[d]);
  node.reduction =
      (tfcl_reduction_attrs){.combiner = combiner, .axes = axes, .split_size = split_size};
  node.shape.dims[0] = tfcl_ceil_div(tfcl_reduction_length(&node), split_size);
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_reduce_keep(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, uint32_t axes) {
  tfcl_shape shape = x->shape;
  for (int d = 0; d < shape.rank; d++)
    if (tfcl_has_bit(axes, d)) shape.dims[d] = 1;
  return tfcl_reshape(b, tfcl_reduce(b, combiner, x, axes), shape);
}

tfcl_value tfcl_dot(tfcl_builder *b, tfcl_value lhs, tfcl_value rhs, int batch, int contracting) {
  tfcl_node node = tfcl_make_node(TFCL_DOT, lhs->dtype, TFCL_SCALAR, lhs, rhs);
  tfcl_shape_extend(&node.shape, &lhs->shape, 0, lhs->shape.rank - contracting);
  tfcl_shape_extend(&node.shape, &rhs->shape, batch + contracting, rhs->shape.rank);
  node.reduction =
      (tfcl_reduction_attrs){.combiner = TFCL_ADD, .batch = batch, .contracting = contracting};
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_scan(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, int64_t axis) {
  const tfcl_shape *shape = &x->shape;
  tfcl_shape lines = TFCL_SHAPE(tfcl_extent(shape, 0, axis), shape->dims[axis],
                                tfcl_extent(shape, axis + 1, shape->rank));
  tfcl_node node = tfcl_make_node(TFCL_SCAN, x->dtype, lines, tfcl_reshape(b, x, lines), NULL);
  node.reduction.combiner = combiner;
  return tfcl_reshape(b, tfcl_add_node(b, node), *shape);
}

tfcl_value tfcl_scatter(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                        tfcl_value updates, tfcl_duplicates duplicates) {
  tfcl_require_int32_positions(b, tfcl_size(indices), "a scatter's updates");
  if (indices->dtype == TFCL_I32) tfcl_require_int32_positions(b, x->shape.dims[0], "a scatter");
  tfcl_node node =
      tfcl_make_node(TFCL_SCATTER, x->dtype, x->shape, x, tfcl_convert(b, indices, TFCL_I64));
  node.in[2] = updates;
  node.reduction.combiner = combiner, node.reduction.duplicates = duplicates;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_conditional(tfcl_builder *b, tfcl_value condition, tfcl_value replacement,
                            tfcl_value x) {
  tfcl_node node = tfcl_make_node(TFCL_CONDITIONAL, x->dtype, x->shape, x, replacement);
  node.in[2] = condition;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_gather(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis) {
  tfcl_node node = tfcl_make_node(TFCL_GATHER, x->dtype, indices->shape, x, indices);
  node.axis = axis;
  tfcl_value y = tfcl_add_node(b, node);
  if (!b->error && indices->dtype == TFCL_I32)
    tfcl_require_int32_positions(b, x->shape.dims[axis], "a gather");
  return y;
}

// The row-major position of the box's corner in the axes up to `last`.
static tfcl_value flat_start(tfcl_builder *b, const tfcl_shape *whole, const tfcl_shape *box,
                             const tfcl_value *starts, int64_t last) {
  tfcl_value flat = NULL, zero = tfcl_integer(b, TFCL_I64, 0);
  for (int64_t d = 0; d <= last; d++) {
    int64_t slack = whole->dims[d] - box->dims[d];
    if (!slack || !starts[d]) continue;
    tfcl_value start = tfcl_max(b, tfcl_convert(b, starts[d], TFCL_I64), zero);
    start = tfcl_mul(b, tfcl_min(b, start, tfcl_integer(b, TFCL_I64, slack)),
                     tfcl_integer(b, TFCL_I64, tfcl_extent(whole, d + 1, last + 1)));
    flat = flat ? tfcl_add(b, flat, start) : start;
  }
  return flat ? flat : zero;
}

tfcl_value tfcl_update_slice(tfcl_builder *b, tfcl_value x, tfcl_value update,
                             const tfcl_value *starts) {
  bool fits = update->shape.rank == x->shape.rank && update->dtype == x->dtype;
  int64_t partial_axes = 0, last = 0;
  for (int d = 0; d < x->shape.rank && fits; d++) {
    fits = update->shape.dims[d] <= x->shape.dims[d];
    if (update->shape.dims[d] < x->shape.dims[d]) partial_axes++, last = d;
  }
  if (!tfcl_require(b, fits, "the update %s does not fit in %s", tfcl_type_text(b->arena, update),
                    tfcl_type_text(b->arena, x)) ||
      !tfcl_size(update))
    return x;
  if (!partial_axes) return update;
  tfcl_node node = tfcl_make_node(TFCL_UPDATE_SLICE, x->dtype, x->shape, x, update);
  node.axis = last;
  node.in[2] = partial_axes == 1 && starts[last]
                   ? starts[last]
                   : flat_start(b, &x->shape, &update->shape, starts, last);
  return tfcl_add_node(b, node);
}

// Looks through at most `*budget` nodes.
static tfcl_value element(tfcl_builder *b, tfcl_value x, int64_t position, int *budget) {
  bool transparent = x->op == TFCL_RESHAPE || x->op == TFCL_VIEW || x->op == TFCL_PAD ||
                     x->op == TFCL_SELECT || x->op == TFCL_CONVERT;
  if (tfcl_is_splat(x)) return tfcl_splat(b, x->dtype, TFCL_SCALAR, x->constant.splat);
  if (!x->shape.rank || !transparent || --*budget < 0) {
    tfcl_value flat = tfcl_reshape(b, x, TFCL_SHAPE(tfcl_size(x)));
    return tfcl_reshape(b, tfcl_slice(b, flat, 0, position, 1), TFCL_SCALAR);
  }
  if (x->op == TFCL_VIEW || x->op == TFCL_PAD) position = tfcl_source_position(x, position);
  if (position < 0) return x->in[1];
  tfcl_value first = element(b, x->in[0], position, budget);
  if (x->op != TFCL_SELECT) return tfcl_convert(b, first, x->dtype);
  if (tfcl_is_splat(first)) return element(b, x->in[2 - first->constant.splat.i], position, budget);
  tfcl_value on_true = element(b, x->in[1], position, budget);
  return tfcl_select(b, first, on_true, element(b, x->in[2], position, budget));
}

tfcl_value tfcl_element(tfcl_builder *b, tfcl_value x, int64_t position) {
  if (!tfcl_require(b, position < tfcl_size(x), "%s has too few elements",
                    tfcl_type_text(b->arena, x)))
    return tfcl_integer(b, x->dtype, 0);
  return element(b, x, position, &(int){64});
}

tfcl_value tfcl_random(tfcl_builder *b, tfcl_value key, tfcl_value counter, tfcl_shape shape,
                       int64_t spacing) {
  tfcl_node node = tfcl_make_node(TFCL_RANDOM, TFCL_U32, shape, key, counter);
  node.random.spacing = spacing;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_barrier(tfcl_builder *b, tfcl_value x, int64_t number) {
  tfcl_node node = tfcl_make_node(TFCL_REPLACE, x->dtype, x->shape, x, x);
  node.barrier = number;
  return tfcl_add_node(b, node);
}

static tfcl_shape concat_shape(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis) {
  tfcl_shape shape = parts[0]->shape;
  for (int i = 1; i < count; i++) {
    tfcl_shape expected = shape;
    expected.dims[axis] = parts[i]->shape.dims[axis];
    if (!tfcl_same_shape(&parts[i]->shape, &expected))
      tfcl_fail(b, TFCL_INVALID_ARGUMENT, "cannot join the shapes %s and %s along axis %d",
                tfcl_shape_text(b->arena, &parts[0]->shape),
                tfcl_shape_text(b->arena, &parts[i]->shape), (int)axis);
    shape.dims[axis] += expected.dims[axis];
  }
  return shape;
}

static tfcl_value concat_flat(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis) {
  tfcl_shape shape = concat_shape(b, parts, count, axis);
  if (b->error) return parts[0];
  tfcl_value joined = NULL, position = tfcl_iota(b, tfcl_index_type(shape.dims[axis]), shape, axis);
  tfcl_pad_attrs pad = {0};
  for (int i = 0; i < count; pad.low[axis] += parts[i++]->shape.dims[axis]) {
    tfcl_value part = tfcl_pad(b, parts[i], tfcl_number(b, parts[i], 0), shape, pad);
    tfcl_value start = tfcl_integer(b, position->dtype, pad.low[axis]);
    joined = joined ? tfcl_select(b, tfcl_lt(b, position, start), joined, part) : part;
  }
  return joined;
}

static tfcl_value concat_by_updates(tfcl_builder *b, const tfcl_value *parts, int count,
                                    int64_t axis) {
  tfcl_value joined = tfcl_undefined(b, parts[0]->dtype, concat_shape(b, parts, count, axis));
  tfcl_value starts[TFCL_MAX_RANK] = {0};
  for (int64_t first = 0, start = 0, taken; first < count && !b->error; first += taken) {
    taken = tfcl_next_group(count - (int)first);
    tfcl_value group = concat_flat(b, parts + first, (int)taken, axis);
    starts[axis] = tfcl_integer(b, tfcl_index_type(joined->shape.dims[axis]), start);
    joined = tfcl_update_slice(b, joined, group, starts);
    start += group->shape.dims[axis];
  }
  return joined;
}

tfcl_value tfcl_concat(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis) {
  if (b->eager && count > TFCL_EAGER_GROUP) return concat_by_updates(b, parts, count, axis);
  if (count <= CONCAT_FAN_IN) return concat_flat(b, parts, count, axis);
  int groups = (int)tfcl_ceil_div(count, CONCAT_FAN_IN);
  tfcl_value *joined = TFCL_NEW(b->arena, tfcl_value, groups);
  for (int first = 0; first < count; first += CONCAT_FAN_IN)
    joined[first / CONCAT_FAN_IN] =
        concat_flat(b, parts + first, (int)tfcl_min_i64(CONCAT_FAN_IN, count - first), axis);
  return tfcl_concat(b, joined, groups, axis);
}

const void *tfcl_specialize_on(tfcl_builder *b, tfcl_value x) {
  const void *data = tfcl_interpret(b->arena, x, b->known_params.at);
  if (!data || x->op == TFCL_CONST || !tfcl_size(x)) return data;
  tfcl_value equal = tfcl_eq(b, x, tfcl_constant(b, x->dtype, x->shape, data));
  tfcl_value holds = tfcl_reduce(b, TFCL_AND, equal, (1U << x->shape.rank) - 1);
  b->graph.guard = b->graph.guard ? tfcl_and(b, b->graph.guard, holds) : holds;
  return data;
}

tfcl_value tfcl_iota(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, int64_t axis) {
  int64_t count = axis >= 0 && axis < shape.rank ? shape.dims[axis] : 0;
  if (dtype == TFCL_I32) tfcl_require_int32_positions(b, count, "an iota");
  tfcl_node node = tfcl_make_node(TFCL_IOTA, tfcl_index_type(count), shape, NULL, NULL);
  node.axis = axis;
  return tfcl_convert(b, tfcl_add_node(b, node), dtype);
}
