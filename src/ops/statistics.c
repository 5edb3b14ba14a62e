// statistics.c: histograms, and the ops that look for infinities and NaNs.
#include <math.h>

#include "ops/lib/indexing.h"

// The bins are found in float64, as on the CPU, since values often lie on their edges.
static tfcl_value histogram(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value values = tfcl_convert(b, tfcl_flatten(b, args->in[0]), TFCL_F64), range = args->in[1];
  tfcl_require(b, tfcl_same_shape(&range->shape, &TFCL_SHAPE(2)),
               "value_range should be a vector of 2 elements");
  tfcl_require(b, !args->in[2]->shape.rank, "nbins should be a scalar");
  int64_t count = tfcl_const_int(b, args->in[2], "nbins");
  if (!tfcl_require(b, count > 0, "nbins should be a positive number, but got %" PRId64, count))
    return values;
  tfcl_value low = tfcl_element(b, range, 0), high = tfcl_element(b, range, 1);
  tfcl_assert(b, tfcl_lt(b, low, high), NULL, TFCL_INVALID_ARGUMENT,
              "value_range should satisfy value_range[0] < value_range[1]");
  if (count > 1 && tfcl_dtype_in(range->dtype, TFCL_FLOATS))
    tfcl_assert(b, tfcl_eq(b, args->in[0], args->in[0]), NULL, TFCL_INVALID_ARGUMENT,
                "Histogram values must not contain NaN");
  low = tfcl_convert(b, low, TFCL_F64), high = tfcl_convert(b, high, TFCL_F64);
  tfcl_value bins = tfcl_convert(b, args->in[2], TFCL_F64);
  tfcl_value width = tfcl_sub(b, tfcl_div(b, high, bins), tfcl_div(b, low, bins));
  tfcl_value offsets = tfcl_sub(b, tfcl_min(b, tfcl_max(b, values, low), high), low);
  tfcl_value ids = tfcl_min(b, tfcl_div(b, offsets, width), tfcl_plus(b, bins, -1));
  return tfcl_put(b, TFCL_ADD, tfcl_zeros(b, TFCL_I32, TFCL_SHAPE(count)),
                  tfcl_convert(b, ids, TFCL_I64), tfcl_integer(b, TFCL_I32, 1));
}

// The classes of numbers, in the order of DebugNumericSummaryV2's counts.
enum { MINUS_INF, PLUS_INF, NOT_A_NUMBER, NEGATIVE, ZERO, POSITIVE, CLASS_COUNT };

static tfcl_value is_in_class(tfcl_builder *b, tfcl_value x, int kind) {
  if (x->dtype != TFCL_F64) x = tfcl_convert(b, x, TFCL_F32);
  if (kind == NOT_A_NUMBER) return tfcl_ne(b, x, x);
  if (kind < NOT_A_NUMBER)
    return tfcl_eq(b, x, tfcl_number(b, x, kind == PLUS_INF ? INFINITY : -INFINITY));
  tfcl_value zero = tfcl_number(b, x, 0);
  if (kind == ZERO) return tfcl_eq(b, x, zero);
  return tfcl_and(b, tfcl_is_finite(b, x),
                  kind == NEGATIVE ? tfcl_lt(b, x, zero) : tfcl_lt(b, zero, x));
}

// A bit for each class of the input's elements that are not finite.
static tfcl_value find_anomalies(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], bits = tfcl_integer(b, TFCL_I32, 0);
  for (int kind = 0; kind <= NOT_A_NUMBER; kind++)
    bits = tfcl_select(b, is_in_class(b, x, kind), tfcl_number(b, bits, 1 << kind), bits);
  return tfcl_reduce(b, TFCL_OR, bits, tfcl_all_axes(x));
}

// The variant is true for V2, which tells the infinities apart.
static tfcl_value check_numerics(tfcl_builder *b, const tfcl_args *args) {
  static const char *const names[][8] = {
      {"", "Inf", "Inf", "Inf", "NaN", "Inf and NaN", "Inf and NaN", "Inf and NaN"},
      {"", "-Inf", "+Inf", "-Inf and +Inf", "NaN", "-Inf and NaN", "+Inf and NaN",
       "-Inf, +Inf, and NaN"}};
  int64_t found = tfcl_const_int(b, args->in[1], "the anomalies");
  const char *message = tfcl_attr_of(args, "message")->string;
  tfcl_require(b, !found, "%s : Tensor had %s values", message ? message : "",
               names[args->def->variant][found]);
  return args->in[0];
}

// The numbers in TensorFlow's TensorDebugMode and DataType.
enum { CURT_HEALTH = 2, CONCISE_HEALTH, FULL_HEALTH, SHAPE, REDUCE_INF_NAN_THREE_SLOTS = 8 };
static const int data_types[TFCL_DTYPE_COUNT] = {
    [TFCL_F32] = 1,  [TFCL_F64] = 2,  [TFCL_I32] = 3,   [TFCL_U8] = 4,    [TFCL_I16] = 5,
    [TFCL_I8] = 6,   [TFCL_I64] = 9,  [TFCL_BOOL] = 10, [TFCL_BF16] = 14, [TFCL_U16] = 17,
    [TFCL_F16] = 19, [TFCL_U32] = 22, [TFCL_U64] = 23};

// The slots that depend on no element.
static tfcl_value describe(tfcl_builder *b, const tfcl_args *args, int64_t mode) {
  enum { SHAPE_SLOTS = 6 };
  const tfcl_shape *shape = &args->in[0]->shape;
  int64_t slots[4 + SHAPE_SLOTS] = {tfcl_int_attr(args, "tensor_id")}, count = 1;
  int digits = tfcl_fraction_bits(args->types[0]) + 1;
  tfcl_require(b, slots[0] <= INT64_C(1) << digits, "tensor_id must be less than or equal to 2^%d",
               digits);
  if (mode == FULL_HEALTH) slots[count++] = -1;  // The device's number.
  if (mode >= FULL_HEALTH)
    slots[count++] = data_types[args->in[0]->dtype], slots[count++] = shape->rank;
  if (mode != CURT_HEALTH) slots[count++] = tfcl_elements(shape);
  for (int64_t i = 0, d = tfcl_max_i64(0, shape->rank - SHAPE_SLOTS);
       mode == SHAPE && i < SHAPE_SLOTS; i++, d++)
    slots[count++] = d < shape->rank ? shape->dims[d] : 0;
  return tfcl_vector(b, TFCL_I64, slots, count);
}

static tfcl_value count_classes(tfcl_builder *b, tfcl_value x, int classes) {
  tfcl_value counts[CLASS_COUNT];
  for (int kind = 0; kind < classes; kind++)
    counts[kind] = tfcl_count_true(b, is_in_class(b, x, kind));
  return tfcl_stack(b, counts, classes, 0);
}

static tfcl_value numeric_summary(tfcl_builder *b, const tfcl_args *args) {
  int64_t mode = tfcl_int_attr(args, "tensor_debug_mode");
  if (mode == REDUCE_INF_NAN_THREE_SLOTS) {
    tfcl_value bits = tfcl_vector(b, TFCL_I32, (int64_t[]){1, 2, 4}, 3);
    tfcl_value found = tfcl_convert(b, tfcl_and(b, find_anomalies(b, args), bits), TFCL_BOOL);
    const float anomalies[] = {-INFINITY, INFINITY, NAN};
    return tfcl_where_else(b, found, tfcl_constant(b, TFCL_F32, bits->shape, anomalies), 0);
  }
  if (mode < CURT_HEALTH || mode > SHAPE)
    return tfcl_fail(b, TFCL_UNIMPLEMENTED, "Unimplemented tensor debug mode: %" PRId64, mode);
  tfcl_value description = describe(b, args, mode);
  if (mode == SHAPE) return description;
  tfcl_value health =
      mode == CURT_HEALTH
          ? tfcl_convert(b, tfcl_flatten(b, find_anomalies(b, args)), TFCL_BOOL)
          : count_classes(b, args->in[0], mode == FULL_HEALTH ? CLASS_COUNT : NEGATIVE);
  return tfcl_concat(b, (tfcl_value[]){description, tfcl_convert(b, health, TFCL_I64)}, 2, 0);
}

const tfcl_op_def tfcl_statistics_ops[] = {
    {"HistogramFixedWidth", histogram, TFCL_INTEGERS, 0, TFCL_ARG(2), TFCL_USES_FLOAT64,
     .host_types = TFCL_INTEGERS},
    {"CheckNumerics", check_numerics, TFCL_FLOATS, false, .shape_fn = find_anomalies},
    {"CheckNumericsV2", check_numerics, TFCL_FLOATS, true, .shape_fn = find_anomalies},
    {"DebugNumericSummaryV2", numeric_summary, TFCL_ANY_TYPE},
    {0},
};
