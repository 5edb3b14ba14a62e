// verify.c: the type and shape rules of the primitives. The builder checks each new node, so a
// formula that overlooks bad input ends in an error and never in an out-of-bounds access.
#include "ir/winograd.h"

static bool valid_elementwise(tfcl_value x) {
  int last = tfcl_operands(x) - 1;
  tfcl_dtype source = x->in[last]->dtype;
  for (int k = 0; k <= last; k++) {
    tfcl_dtype expected = x->op == TFCL_SELECT && k == 0 ? TFCL_BOOL : source;
    if (x->in[k]->dtype != expected || !tfcl_same_shape(&x->in[k]->shape, &x->shape)) return false;
  }
  if (x->op == TFCL_CONVERT) return true;
  if (x->op == TFCL_BITCAST)
    return x->dtype != TFCL_BOOL && tfcl_dtype_size(x->dtype) == tfcl_dtype_size(source);
  return x->dtype == (tfcl_is_comparison(x->op) ? TFCL_BOOL : source);
}

static bool valid_view(tfcl_value x) {
  const tfcl_shape *source = &x->in[0]->shape;
  for (int d = 0; d < x->shape.rank; d++)
    if (x->view.axis[d] < -1 || x->view.axis[d] >= source->rank) return false;
  for (int axis = 0; axis < source->rank && tfcl_size(x); axis++) {
    __int128 low = x->view.start[axis], high = low;
    for (int d = 0; d < x->shape.rank; d++) {
      __int128 span = (__int128)x->view.step[d] * (x->shape.dims[d] - 1);
      if (x->view.axis[d] == axis) *(span < 0 ? &low : &high) += span;
    }
    if (low < 0 || high >= source->dims[axis]) return false;
  }
  return true;
}

static bool valid_pad(tfcl_value x) {
  const tfcl_shape *source = &x->in[0]->shape;
  if (source->rank != x->shape.rank || x->in[1]->shape.rank || x->in[1]->dtype != x->dtype)
    return false;
  for (int d = 0; d < source->rank; d++) {
    bool changes = x->pad.low[d] || x->pad.interior[d] || source->dims[d] != x->shape.dims[d];
    if (x->pad.interior[d] < 0 || (changes && !tfcl_has_bit(x->pad.axes, d))) return false;
  }
  return true;
}

static bool valid_slice(tfcl_value x) {
  tfcl_shape expected = x->in[0]->shape;
  if (x->axis < 0 || x->axis >= expected.rank || x->shape.dims[x->axis] > expected.dims[x->axis])
    return false;
  expected.dims[x->axis] = x->shape.dims[x->axis];
  return tfcl_same_shape(&x->shape, &expected) && !x->in[1]->shape.rank;
}

static bool valid_update(tfcl_value x) {
  const tfcl_shape *box = &x->in[1]->shape;
  bool valid = x->in[1]->dtype == x->dtype && tfcl_same_shape(&x->shape, &x->in[0]->shape) &&
               box->rank == x->shape.rank && x->axis >= 0 && x->axis < box->rank;
  for (int d = 0; d < box->rank && valid; d++)
    valid = d > x->axis ? box->dims[d] == x->shape.dims[d] : box->dims[d] <= x->shape.dims[d];
  return valid && !x->in[2]->shape.rank;
}

static bool is_scalar(tfcl_value x, tfcl_dtype dtype) {
  return x->dtype == dtype && !x->shape.rank;
}

static bool valid_while(tfcl_value x) {
  tfcl_value initial = x->in[1], next = x->in[2];
  if (initial->op != TFCL_TUPLE || next->op != TFCL_TUPLE ||
      initial->control.index != next->control.index)
    return false;
  for (; initial->control.index; initial = initial->in[1], next = next->in[1])
    if (!tfcl_same_type(initial->in[0], next->in[0])) return false;
  return is_scalar(x->in[0], TFCL_I64) && is_scalar(initial->in[0], TFCL_BOOL) &&
         is_scalar(next->in[0], TFCL_BOOL);
}

static bool valid_control(tfcl_value x) {
  switch (x->op) {
    case TFCL_CASE:
      return is_scalar(x->in[0], TFCL_BOOL) && tfcl_same_type(x, x->in[1]) &&
             tfcl_same_type(x, x->in[2]);
    case TFCL_WHILE: return valid_while(x);
    case TFCL_GET: return x->in[0]->op == TFCL_WHILE || x->in[0]->op == TFCL_CALL;
    default: return true;
  }
}

static bool valid_gather(tfcl_value x) {
  tfcl_shape expected = x->in[0]->shape;
  if (x->axis < 0 || x->axis >= expected.rank || (!expected.dims[x->axis] && tfcl_size(x)))
    return false;
  expected.dims[x->axis] = x->shape.dims[x->axis];
  return tfcl_same_shape(&x->shape, &expected) && tfcl_same_shape(&x->shape, &x->in[1]->shape);
}

static bool valid_combiner(tfcl_value x) {
  tfcl_opcode op = x->reduction.combiner;
  return tfcl_is_combiner(op) && tfcl_dtype_in(x->dtype, tfcl_primitives[op].types);
}

// The start of a reduction's result shape: [splits] if it is split, and otherwise empty.
static tfcl_shape split_axis(tfcl_value x) {
  if (x->reduction.split_size <= 0) return TFCL_SCALAR;
  return TFCL_SHAPE(tfcl_ceil_div(tfcl_reduction_length(x), x->reduction.split_size));
}

static bool valid_reduce(tfcl_value x) {
  const tfcl_shape *source = &x->in[0]->shape;
  tfcl_shape expected = split_axis(x);
  for (int d = 0; d < source->rank; d++)
    if (!tfcl_has_bit(x->reduction.axes, d)) tfcl_shape_add(&expected, source->dims[d]);
  return valid_combiner(x) && !(x->reduction.axes >> source->rank) &&
         tfcl_same_shape(&x->shape, &expected);
}

static bool valid_packed_dot(tfcl_value x) {
  const tfcl_shape *lhs = &x->in[0]->shape;
  int64_t panel = x->reduction.panel, first_n = tfcl_dot_first_n_axis(x);
  if (x->reduction.batch || panel < 0 || x->reduction.contracting < 0 ||
      x->reduction.contracting > lhs->rank || first_n > x->shape.rank)
    return false;
  tfcl_shape expected = split_axis(x);
  tfcl_shape_extend(&expected, lhs, 0, lhs->rank - x->reduction.contracting);
  tfcl_shape_extend(&expected, &x->shape, first_n, x->shape.rank);
  tfcl_shape packed =
      TFCL_SHAPE(tfcl_ceil_div(tfcl_dot_n(x), panel), tfcl_reduction_length(x), panel);
  return x->in[1]->dtype == x->dtype && tfcl_same_shape(&x->shape, &expected) &&
         tfcl_same_shape(&x->in[1]->shape, &packed);
}

static bool valid_dot(tfcl_value x) {
  const tfcl_shape *lhs = &x->in[0]->shape, *rhs = &x->in[1]->shape;
  int batch = x->reduction.batch, k_axes = x->reduction.contracting;
  if (batch < 0 || k_axes < 0 || batch + k_axes > tfcl_min_i64(lhs->rank, rhs->rank)) return false;
  for (int d = 0; d < batch + k_axes; d++)
    if (rhs->dims[d] != lhs->dims[d < batch ? d : lhs->rank - k_axes - batch + d]) return false;
  tfcl_shape expected = split_axis(x);
  tfcl_shape_extend(&expected, lhs, 0, lhs->rank - k_axes);
  tfcl_shape_extend(&expected, rhs, batch + k_axes, rhs->rank);
  return x->in[1]->dtype == x->in[0]->dtype && tfcl_same_shape(&x->shape, &expected);
}

static bool valid_scatter(tfcl_value x) {
  tfcl_value indices = x->in[1], updates = x->in[2];
  tfcl_opcode op = x->reduction.combiner;
  bool combines = tfcl_is_elementwise(op) && tfcl_primitives[op].operands == 2 &&
                  !tfcl_is_comparison(op) && tfcl_dtype_in(x->dtype, tfcl_primitives[op].types);
  return combines && x->shape.rank == 2 && tfcl_same_shape(&x->shape, &x->in[0]->shape) &&
         indices->dtype == TFCL_I64 && indices->shape.rank == 1 && updates->dtype == x->dtype &&
         tfcl_same_shape(&updates->shape, &TFCL_SHAPE(indices->shape.dims[0], x->shape.dims[1]));
}

static bool valid_scan(tfcl_value x) {
  const int64_t *dims = x->shape.dims, size = x->reduction.split_size;
  return valid_combiner(x) && x->shape.rank == 3 && tfcl_same_shape(&x->shape, &x->in[0]->shape) &&
         (!size || tfcl_same_shape(&x->in[1]->shape, &TFCL_SHAPE(1, tfcl_ceil_div(dims[1], size),
                                                                 dims[0] * dims[2])));
}

static bool valid_random(tfcl_value x) {
  if (x->random.spacing && (x->random.spacing < 0 || x->shape.rank != 2 || x->shape.dims[1] % 4))
    return false;
  return x->dtype == TFCL_U32 && x->in[0]->dtype == TFCL_U64 && tfcl_size(x->in[0]) == 1 &&
         tfcl_size(x->in[1]) == 2;
}

// The tiles that an output transform writes must cover the image without overlapping.
static bool valid_transform(tfcl_value x) {
  const tfcl_winograd_attrs *t = &x->winograd;
  const tfcl_shape *image = tfcl_winograd_image(x);
  bool valid = image->rank == 4 && (t->points == TFCL_MIN_POINTS || t->points == TFCL_MAX_POINTS) &&
               (t->side == 3 || t->side == t->points || t->side == t->points - 2);
  for (int d = 0; d < 2 && valid && x->op == TFCL_FROM_WINOGRAD; d++)
    valid = !t->low[d] && t->count[d] * t->side >= image->dims[1 + d] &&
            (t->count[d] == 1 || t->side == t->points - 2);
  tfcl_shape tiles = tfcl_winograd_shape(t, image);
  return valid && tfcl_same_shape(&tiles, x->op == TFCL_TO_WINOGRAD ? &x->shape : &x->in[0]->shape);
}

// An operand of a WINOGRAD_CONV has the shape `plain`, or is the transform of such a tensor.
static bool valid_conv_operand(tfcl_value x, tfcl_shape plain, int64_t area, int64_t tiles) {
  return tfcl_same_shape(&x->shape, &plain) ||
         tfcl_same_shape(&x->shape, &TFCL_SHAPE(area, tiles, plain.dims[3]));
}

static bool valid_winograd_conv(tfcl_value x) {
  const tfcl_winograd_attrs *t = &x->winograd;
  const tfcl_shape *lhs = &x->in[0]->shape, *rhs = &x->in[1]->shape;
  if (lhs->rank < 3 || x->shape.rank < 4 || t->side != t->points) return false;
  int64_t channels = lhs->dims[lhs->rank - 1], filters = x->shape.dims[x->shape.rank - 1];
  if (x->shape.rank > 4)
    return lhs->rank == 4 && rhs->rank == 4 && lhs->dims[0] == rhs->dims[0] &&
           rhs->dims[3] == filters &&
           tfcl_same_shape(&x->shape, &TFCL_SHAPE(x->shape.dims[0], 3, 3, channels, filters));
  tfcl_shape tiles = tfcl_winograd_shape(t, &x->shape);
  return valid_conv_operand(x->in[0],
                            TFCL_SHAPE(x->shape.dims[0], lhs->dims[1], lhs->dims[2], channels),
                            tiles.dims[0], tiles.dims[1]) &&
         valid_conv_operand(x->in[1], TFCL_SHAPE(3, 3, channels, filters), tiles.dims[0], channels);
}

static bool valid_load(tfcl_value x) {
  bool valid = x->load.starts == x->in[0]->shape.rank && tfcl_size(x->in[0]);
  uint32_t stepped = 0;
  for (int d = 0; d < x->shape.rank && valid; d++) {
    int64_t axis = x->load.axis[d];
    if (axis == -1) continue;
    valid = axis >= 0 && axis < x->load.starts && !tfcl_has_bit(stepped, (int)axis);
    stepped |= valid ? 1U << axis : 0;
  }
  for (int k = 1; k <= x->load.starts && valid; k++)
    valid = x->in[k]->dtype == TFCL_I32 &&
            (!x->in[k]->shape.rank || tfcl_same_shape(&x->in[k]->shape, &x->shape));
  return valid;
}

static bool valid_custom(tfcl_value x) {
  if (x->op == TFCL_OUTPUT) return x->in[0]->op == TFCL_KERNEL;
  for (int k = 0; k < tfcl_operands(x); k++)
    if (x->in[k]->dtype != x->custom.source->inputs.at[k].dtype ||
        (x->op == TFCL_CUSTOM && !tfcl_same_shape(&x->in[k]->shape, &x->shape)))
      return false;
  return true;
}

static bool valid_node(tfcl_value x) {
  int count = tfcl_operands(x);
  if (!tfcl_dtype_in(count ? x->in[count - 1]->dtype : x->dtype, tfcl_primitives[x->op].types))
    return false;
  if (tfcl_is_elementwise(x->op)) return valid_elementwise(x);
  if (tfcl_is_custom(x->op)) return valid_custom(x);
  if (tfcl_is_control(x->op) || x->op == TFCL_CASE) return valid_control(x);
  if (count && x->op != TFCL_RANDOM &&
      x->dtype != (x->op == TFCL_DOT ? tfcl_wide_type(x->in[0]->dtype) : x->in[0]->dtype))
    return false;
  switch (x->op) {
    case TFCL_IOTA: return x->axis >= 0 && x->axis < x->shape.rank;
    case TFCL_RESHAPE: return tfcl_size(x) == tfcl_size(x->in[0]);
    case TFCL_VIEW: return valid_view(x);
    case TFCL_DYNAMIC_SLICE: return valid_slice(x);
    case TFCL_PAD: return valid_pad(x);
    case TFCL_GATHER: return valid_gather(x);
    case TFCL_LOAD: return valid_load(x);
    case TFCL_UPDATE_SLICE: return valid_update(x);
    case TFCL_REDUCE: return valid_reduce(x);
    case TFCL_DOT: return x->reduction.panel ? valid_packed_dot(x) : valid_dot(x);
    case TFCL_CONDITIONAL:
      return x->in[1]->dtype == x->dtype && tfcl_same_shape(&x->shape, &x->in[0]->shape) &&
             tfcl_same_shape(&x->shape, &x->in[1]->shape) && !x->in[2]->shape.rank;
    case TFCL_SCAN: return valid_scan(x);
    case TFCL_SCATTER: return valid_scatter(x);
    case TFCL_SORT:
      return x->shape.rank == 2 && x->sort.run > 0 && tfcl_same_shape(&x->shape, &x->in[0]->shape);
    case TFCL_RANDOM: return valid_random(x);
    case TFCL_TO_WINOGRAD:
    case TFCL_FROM_WINOGRAD: return valid_transform(x);
    case TFCL_WINOGRAD_CONV: return valid_winograd_conv(x);
    default: return true;
  }
}

tfcl_status tfcl_verify_node(tfcl_arena *scratch, tfcl_value x) {
  for (int d = 0; d < x->shape.rank; d++) {
    if (x->shape.dims[d] == TFCL_TOO_MANY_AXES)
      return tfcl_error(TFCL_UNIMPLEMENTED, "this needs more than %d axes", TFCL_MAX_RANK);
    if (x->shape.dims[d] < 0)
      return tfcl_error(TFCL_INVALID_ARGUMENT, "the shape %s has a negative size",
                        tfcl_shape_text(scratch, &x->shape));
  }
  if (tfcl_bytes_of(x) == INT64_MAX)
    return tfcl_error(TFCL_INVALID_ARGUMENT, "the shape %s has too many elements",
                      tfcl_shape_text(scratch, &x->shape));
  if (valid_node(x)) return TFCL_OK;
  tfcl_strbuf operands = {.arena = scratch};
  for (int k = 0; k < tfcl_operands(x); k++)
    tfcl_appendf(&operands, "%s%s", k ? ", " : "", tfcl_type_text(scratch, x->in[k]));
  return tfcl_error(TFCL_INVALID_ARGUMENT, "%s(%s) cannot give %s", tfcl_primitives[x->op].name,
                    tfcl_string(&operands), tfcl_type_text(scratch, x));
}

static bool is_defined_before(const tfcl_graph *graph, tfcl_value x, int position) {
  return x && x->id >= 0 && x->id < position && graph->nodes.at[x->id] == x;
}

static bool valid_result(const tfcl_graph *graph, const tfcl_result *result) {
  if (!is_defined_before(graph, result->value, graph->nodes.count) || result->value->loops)
    return false;
  if (result->to != TFCL_TO_PARAM) return true;
  if (result->param < 0 || result->param >= graph->params.count) return false;
  const tfcl_param *param = &graph->params.at[result->param];
  return !param->on_host && tfcl_same_type(param->value, result->value);
}

tfcl_status tfcl_verify(tfcl_arena *scratch, const tfcl_graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_value x = graph->nodes.at[i];
    for (int k = 0; k < tfcl_operands(x); k++)
      if (!is_defined_before(graph, x->in[k], i))
        return tfcl_error(TFCL_INTERNAL, "node %d is used before its operand %d is made", i, k);
    TFCL_RETURN_IF_ERROR(tfcl_status_note(tfcl_verify_node(scratch, x), "node %d", i));
  }
  for (int i = 0; i < graph->results.count; i++)
    if (!valid_result(graph, &graph->results.at[i]))
      return tfcl_error(TFCL_INTERNAL, "result %d does not fit its destination", i);
  return TFCL_OK;
}
