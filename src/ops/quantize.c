// quantize.c: fake quantization, which rounds floats to the levels of an integer type. One rounding
// error can move a result by a whole level, so the arithmetic is in the order of TensorFlow's.
#include "ops/lib/formula.h"

typedef struct {
  tfcl_value min, max;
} range;

// Checks one end of a range, and lets it broadcast against `x`. It is a vector along `axis`, or if
// that is negative a scalar.
static tfcl_value read_end(tfcl_builder *b, tfcl_value end, tfcl_value x, int64_t axis,
                           const char *name) {
  if (!tfcl_require(b, end->shape.rank == (axis >= 0), "%s: Shape must be rank %d", name,
                    axis >= 0) ||
      axis < 0)
    return end;
  tfcl_require(b, tfcl_size(end) == x->shape.dims[axis], "%s has incorrect size, expected %" PRId64,
               name, x->shape.dims[axis]);
  tfcl_shape shape = end->shape;
  while (axis + shape.rank < x->shape.rank) tfcl_shape_add(&shape, 1);
  return tfcl_reshape(b, end, shape);
}

// `in` has the tensor, and then the ends.
static range read_range(tfcl_builder *b, const tfcl_value *in, int64_t axis) {
  tfcl_value min = read_end(b, in[1], in[0], axis, "min");
  return (range){min, read_end(b, in[2], in[0], axis, "max")};
}

// The axes that share one range.
static uint32_t shared_axes(tfcl_value x, int64_t axis) {
  return tfcl_all_axes(x) & ~(axis < 0 ? 0 : 1U << axis);
}

static tfcl_value clamp(tfcl_builder *b, tfcl_value x, range r) {
  return tfcl_max(b, tfcl_min(b, x, r.max), r.min);
}

static tfcl_value is_inside(tfcl_builder *b, tfcl_value x, range r) {
  return tfcl_and(b, tfcl_le(b, r.min, x), tfcl_le(b, x, r.max));
}

static tfcl_value masked(tfcl_builder *b, tfcl_value dy, tfcl_value mask) {
  return tfcl_mul(b, dy, tfcl_convert(b, mask, dy->dtype));
}

static tfcl_value round_half_up(tfcl_builder *b, tfcl_value x) {
  return tfcl_floor(b, tfcl_plus(b, x, 0.5));
}

static bool require_gradient(tfcl_builder *b, tfcl_value dy, tfcl_value x) {
  return tfcl_require(b, tfcl_same_type(dy, x), "gradient and input must be the same size");
}

// FakeQuantWithMinMax. The variant says where the range comes from.
enum { ARGS, VARS, PER_CHANNEL };

typedef struct {
  int64_t axis;
  range nudged;  // Moved so that 0 is a level.
  tfcl_value scale, inverse_scale;
  tfcl_value is_unset;  // Both ends are 0, as a variable's are before training.
} affine_levels;

static affine_levels nudge(tfcl_builder *b, const tfcl_args *args, const tfcl_value *in) {
  tfcl_value x = in[0];
  affine_levels levels = {.axis = -1};
  if (args->def->variant == PER_CHANNEL && tfcl_require_min_rank(b, x, 1, "the input"))
    levels.axis = x->shape.rank - 1;
  range r = {tfcl_real_attr(b, args, "min", x), tfcl_real_attr(b, args, "max", x)};
  if (args->def->variant == ARGS)
    tfcl_require(b, tfcl_attr_of(args, "min")->real < tfcl_attr_of(args, "max")->real,
                 "min has to be smaller than max");
  else
    r = read_range(b, in, levels.axis);
  int64_t bits = tfcl_int_attr(args, "num_bits");
  if (!tfcl_require(b, bits >= 2 && bits <= 16, "num_bits must be between 2 and 16, inclusive"))
    return levels;
  range integers = {tfcl_number(b, x, (double)tfcl_int_attr(args, "narrow_range")),
                    tfcl_number(b, x, (1 << bits) - 1)};
  tfcl_value width = tfcl_sub(b, r.max, r.min), steps = tfcl_sub(b, integers.max, integers.min);
  levels.scale = tfcl_div(b, width, steps), levels.inverse_scale = tfcl_div(b, steps, width);
  tfcl_value zero_point = tfcl_sub(b, integers.min, tfcl_div(b, r.min, levels.scale));
  zero_point = tfcl_round_away(b, clamp(b, zero_point, integers));
  levels.nudged.min = tfcl_mul(b, tfcl_sub(b, integers.min, zero_point), levels.scale);
  levels.nudged.max = tfcl_mul(b, tfcl_sub(b, integers.max, zero_point), levels.scale);
  tfcl_value zero = tfcl_number(b, x, 0);
  levels.is_unset = tfcl_and(b, tfcl_eq(b, r.min, zero), tfcl_eq(b, r.max, zero));
  return levels;
}

static tfcl_value fake_quant(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  affine_levels levels = nudge(b, args, args->in);
  if (b->error) return x;
  tfcl_value zero_point =
      round_half_up(b, tfcl_mul(b, tfcl_neg(b, levels.nudged.min), levels.inverse_scale));
  tfcl_value shifted = tfcl_sub(b, clamp(b, x, levels.nudged), levels.nudged.min);
  tfcl_value scaled = args->def->variant == VARS ? tfcl_div(b, shifted, levels.scale)
                                                 : tfcl_mul(b, shifted, levels.inverse_scale);
  tfcl_value y = tfcl_mul(b, round_half_up(b, tfcl_sub(b, scaled, zero_point)), levels.scale);
  return tfcl_select(b, levels.is_unset, tfcl_number(b, x, 0), y);
}

// An unset range has NaN for its ends, so that nothing lies beyond them.
static tfcl_value fake_quant_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], x = args->in[1];
  affine_levels levels = nudge(b, args, args->in + 1);
  if (!require_gradient(b, dy, x)) return dy;
  tfcl_value beyond[] = {tfcl_lt(b, x, levels.nudged.min), tfcl_lt(b, levels.nudged.max, x)};
  for (int k = 1; k < 3; k++)
    args->out[k] =
        tfcl_reduce(b, TFCL_ADD, masked(b, dy, beyond[k - 1]), shared_axes(x, levels.axis));
  return masked(b, dy, tfcl_or(b, levels.is_unset, is_inside(b, x, levels.nudged)));
}

// QuantizeAndDequantize, whose levels are multiples of one step.

static int64_t channel_axis(tfcl_builder *b, const tfcl_args *args, tfcl_value x) {
  int64_t axis = tfcl_int_attr(args, "axis");
  tfcl_require(b, axis >= -1, "Axis must be at least -1, and is %" PRId64, axis);
  tfcl_require(b, axis < x->shape.rank, "Shape must be at least rank %" PRIu64 " but is rank %d",
               (uint64_t)axis + 1, (int)x->shape.rank);
  return b->error ? -1 : axis;
}

// V3 takes num_bits as an input.
static range integer_range(tfcl_builder *b, const tfcl_args *args) {
  int64_t bits = tfcl_int_attr(args, "num_bits"), is_signed = tfcl_int_attr(args, "signed_input");
  if (args->inputs > 3 &&
      tfcl_require(b, !args->in[3]->shape.rank, "The `num_bits` tensor should be a scalar."))
    bits = tfcl_const_int(b, args->in[3], "num_bits");
  if (!tfcl_require(b, bits > 0 && bits < 63 - is_signed, "num_bits is out of range: %" PRId64,
                    bits))
    bits = 1;
  int64_t max = (INT64_C(1) << (bits - is_signed)) - 1;
  int64_t min = is_signed ? tfcl_int_attr(args, "narrow_range") - max - 1 : 0;
  return (range){tfcl_number(b, args->in[0], (double)min),
                 tfcl_number(b, args->in[0], (double)max)};
}

// The scale that takes one end of a range to that end of the integers.
static tfcl_value scale_for(tfcl_builder *b, tfcl_value end, tfcl_value integer) {
  tfcl_value same_sign = tfcl_lt(b, tfcl_number(b, end, 0), tfcl_mul(b, integer, end));
  return tfcl_where_else(b, same_sign, tfcl_div(b, integer, end), tfcl_largest_float(end->dtype));
}

static tfcl_value quantize_and_dequantize(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  int64_t axis = channel_axis(b, args, x);
  bool given = tfcl_int_attr(args, "range_given");
  range integers = integer_range(b, args);
  range r = given ? read_range(b, args->in, axis)
                  : (range){tfcl_reduce_keep(b, TFCL_MIN, x, shared_axes(x, axis)),
                            tfcl_reduce_keep(b, TFCL_MAX, x, shared_axes(x, axis))};
  if (given && axis < 0)
    tfcl_assert(b, tfcl_le(b, r.min, r.max), NULL, TFCL_INVALID_ARGUMENT,
                "Invalid range: input_min > input_max");
  // The end that needs the smaller scale stays, and the other moves outwards.
  tfcl_value for_min = scale_for(b, r.min, integers.min),
             for_max = scale_for(b, r.max, integers.max);
  tfcl_value min_stays = tfcl_lt(b, for_min, for_max);
  tfcl_value step =
      tfcl_select(b, min_stays, tfcl_div(b, r.min, integers.min), tfcl_div(b, r.max, integers.max));
  r.min = tfcl_select(b, min_stays, r.min, tfcl_mul(b, integers.min, step));
  r.max = tfcl_select(b, min_stays, tfcl_mul(b, integers.max, step), r.max);
  x = tfcl_mul(b, given ? clamp(b, x, r) : x, tfcl_select(b, min_stays, for_min, for_max));
  bool half_up = tfcl_attr_is(args, "round_mode", "HALF_UP");
  return tfcl_mul(b, half_up ? round_half_up(b, x) : tfcl_unary(b, TFCL_RINT, x), step);
}

static tfcl_value quantize_and_dequantize_grad(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value dy = args->in[0], x = args->in[1];
  range r = read_range(b, args->in + 1, channel_axis(b, args, x));
  if (!require_gradient(b, dy, x)) return dy;
  args->out[1] = args->out[2] = tfcl_zeros(b, x->dtype, args->in[2]->shape);
  return masked(b, dy, is_inside(b, x, r));
}

const tfcl_op_def tfcl_quantize_ops[] = {
    {"FakeQuantWithMinMaxArgs", fake_quant, 1 << TFCL_F32, ARGS},
    {"FakeQuantWithMinMaxVars", fake_quant, 1 << TFCL_F32, VARS},
    {"FakeQuantWithMinMaxVarsPerChannel", fake_quant, 1 << TFCL_F32, PER_CHANNEL},
    {"FakeQuantWithMinMaxArgsGradient", fake_quant_grad, 1 << TFCL_F32, ARGS},
    {"FakeQuantWithMinMaxVarsGradient", fake_quant_grad, 1 << TFCL_F32, VARS},
    {"FakeQuantWithMinMaxVarsPerChannelGradient", fake_quant_grad, 1 << TFCL_F32, PER_CHANNEL},
    {"QuantizeAndDequantizeV2", quantize_and_dequantize, TFCL_FLOATS},
    {"QuantizeAndDequantizeV3", quantize_and_dequantize, TFCL_FLOATS, .const_args = TFCL_ARG(3)},
    {"QuantizeAndDequantizeV4", quantize_and_dequantize, TFCL_FLOATS},
    {"QuantizeAndDequantizeV4Grad", quantize_and_dequantize_grad, TFCL_FLOATS},
    {0},
};
