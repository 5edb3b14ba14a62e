// elementary.c: NextAfter and CumulativeLogsumexp.
#include "ir/control.h"
#include "ops/special/approximation.h"

// It works on the bits, since arithmetic and comparisons flush subnormal numbers.
static tfcl_value next_after(tfcl_builder *b, const tfcl_args *args) {
  tfcl_dtype dtype = args->in[0]->dtype, bits = tfcl_signed_type(tfcl_dtype_size(dtype));
  tfcl_value mask = tfcl_integer(b, bits, INT64_MAX >> (64 - 8 * tfcl_dtype_size(dtype)));
  tfcl_value x = tfcl_bitcast(b, args->in[0], bits), y = tfcl_bitcast(b, args->in[1], bits);
  tfcl_value from = tfcl_and(b, x, mask), to = tfcl_and(b, y, mask);
  tfcl_value infinity = tfcl_bitcast(b, tfcl_number(b, args->in[0], INFINITY), bits);
  tfcl_value inwards =
      tfcl_or(b, tfcl_below(b, tfcl_binary(b, TFCL_XOR, x, y), 0), tfcl_lt(b, to, from));
  tfcl_value next = tfcl_add(b, x, tfcl_override(b, inwards, -1, tfcl_number(b, x, 1)));
  next = tfcl_select(b, tfcl_equals(b, from, 0), tfcl_plus(b, tfcl_sub(b, y, to), 1), next);
  tfcl_value equal = tfcl_or(b, tfcl_eq(b, x, y), tfcl_equals(b, tfcl_or(b, from, to), 0));
  next = tfcl_select(b, tfcl_or(b, equal, tfcl_lt(b, infinity, to)), y, next);
  return tfcl_bitcast(b, tfcl_select(b, tfcl_lt(b, infinity, from), x, next), dtype);
}

// Moves `x` along `axis` by the int64 scalar `distance`, and fills in -infinity.
static tfcl_value shifted(tfcl_builder *b, tfcl_value x, int64_t axis, tfcl_value distance,
                          bool backwards) {
  int64_t length = x->shape.dims[axis];
  tfcl_pad_attrs pad = {.axes = 1 << axis};
  pad.low[axis] = backwards ? 0 : length;
  tfcl_value padded =
      tfcl_pad(b, x, tfcl_number(b, x, -INFINITY), tfcl_with_size(x->shape, axis, 2 * length), pad);
  tfcl_value start =
      backwards ? distance : tfcl_sub(b, tfcl_integer(b, TFCL_I64, length), distance);
  return tfcl_slice_at(b, padded, axis, start, length);
}

// Hillis and Steele's scan. No common offset keeps all of a line's exponentials in range, so each
// pass combines logarithms: those of RADIX spans, which are RADIX times as long in the next.
static tfcl_value cumulative_logsumexp(tfcl_builder *b, const tfcl_args *args) {
  enum { RADIX_BITS = 3, RADIX = 1 << RADIX_BITS };
  tfcl_value x = args->in[0];
  tfcl_require_rank(b, args->in[1], 0, "the axis");
  int64_t axis = tfcl_const_axis(b, args->in[1], x->shape.rank), passes = 0;
  if (b->error || !tfcl_size(x)) return x;
  for (int64_t rest = x->shape.dims[axis] - 1; rest; rest /= RADIX) passes++;
  bool reverse = tfcl_int_attr(args, "reverse");
  tfcl_value one = tfcl_integer(b, TFCL_I64, 1);
  if (tfcl_int_attr(args, "exclusive")) x = shifted(b, x, axis, one, reverse);

  tfcl_loop loop = tfcl_begin_loop(b, tfcl_integer(b, TFCL_BOOL, true));
  int sums = tfcl_carry(b, &loop, x);
  tfcl_value pass = tfcl_counter_of(b, &loop), parts[RADIX] = {loop.carried.at[sums].current};
  tfcl_value span = tfcl_binary(b, TFCL_SHL, one, tfcl_scaled(b, pass, RADIX_BITS));
  tfcl_value peak = parts[0], sum = tfcl_number(b, x, 0);
  for (int k = 1; k < RADIX; k++) {
    parts[k] = shifted(b, parts[0], axis, tfcl_scaled(b, span, k), reverse);
    peak = tfcl_max(b, peak, parts[k]);
  }
  for (int k = 0; k < RADIX; k++) sum = tfcl_add(b, sum, tfcl_exp(b, tfcl_sub(b, parts[k], peak)));
  loop.carried.at[sums].next =
      tfcl_select(b, tfcl_is_finite(b, peak), tfcl_add(b, peak, tfcl_ln(b, sum)), peak);
  loop.carried.at[0].next = tfcl_below(b, tfcl_plus(b, pass, 1), (double)passes);
  tfcl_end_loop(b, &loop);
  return b->error ? x : loop.carried.at[sums].final;
}

const tfcl_op_def tfcl_elementary_ops[] = {
    {"NextAfter", next_after, TFCL_FLOATS, .flags = TFCL_NO_UPCAST},
    {"CumulativeLogsumexp", cumulative_logsumexp, TFCL_FLOATS, .const_args = TFCL_ARG(1),
     .host_types = 1 << TFCL_F64},
    {0},
};
