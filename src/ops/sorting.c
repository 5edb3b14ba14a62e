// sorting.c: ops that sort, and ops that search what is sorted.
#include "ops/sorting.h"

// The order and the values of the first `count` along the last axis, whose size that becomes.
static tfcl_value first_few(tfcl_builder *b, tfcl_value x, bool descending, int64_t count,
                            tfcl_value *order) {
  int64_t last = x->shape.rank - 1;
  *order = x;
  if (!tfcl_require(b, last >= 0 && count >= 0 && count <= x->shape.dims[last],
                    "the last axis does not have %" PRId64 " elements", count))
    return x;
  tfcl_value rows =
      tfcl_reshape(b, x, TFCL_SHAPE(tfcl_extent(&x->shape, 0, last), x->shape.dims[last]));
  *order = tfcl_reshape(b, tfcl_argsort(b, rows, descending, count),
                        tfcl_with_size(x->shape, last, count));
  return tfcl_gather(b, x, *order, last);
}

static tfcl_value top_k(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_rank(b, args->in[1], 0, "k");
  return first_few(b, args->in[0], true, tfcl_const_int(b, args->in[1], "k"), &args->out[1]);
}

static tfcl_value nth_element(tfcl_builder *b, const tfcl_args *args) {
  int64_t n = tfcl_const_int(b, args->in[1], "n");
  tfcl_value order,
      values = first_few(b, args->in[0], tfcl_int_attr(args, "reverse"), n + 1, &order);
  return tfcl_require(b, n >= 0, "n must not be negative")
             ? tfcl_index_axis(b, values, values->shape.rank - 1, n)
             : values;
}

// A vector in sorted order: where each element came from, and where its run of equals starts.
typedef struct {
  tfcl_value order, starts, positions;
} runs;

static runs find_runs(tfcl_builder *b, tfcl_value x) {
  runs r = {x, x, x};
  if (!tfcl_require_rank(b, x, 1, "the input")) return r;
  tfcl_value values = first_few(b, x, false, tfcl_size(x), &r.order);
  tfcl_value previous =
      tfcl_pad(b, values, tfcl_number(b, x, 0), x->shape, (tfcl_pad_attrs){.low = {1}});
  r.positions = tfcl_iota(b, TFCL_I32, x->shape, 0);
  r.starts =
      tfcl_scan(b, TFCL_MAX, tfcl_where_else(b, tfcl_ne(b, values, previous), r.positions, 0), 0);
  return r;
}

static tfcl_value unsorted(tfcl_builder *b, const runs *r, tfcl_value x) {
  return tfcl_put(b, TFCL_REPLACE, tfcl_zeros(b, x->dtype, x->shape), r->order, x);
}

tfcl_value tfcl_count_repeats(tfcl_builder *b, tfcl_value x) {
  runs r = find_runs(b, x);
  return unsorted(b, &r, tfcl_sub(b, r.positions, r.starts));
}

static tfcl_value count_unique(tfcl_builder *b, const tfcl_args *args) {
  runs r = find_runs(b, args->in[0]);
  return tfcl_reduce(b, TFCL_ADD, tfcl_convert(b, tfcl_eq(b, r.positions, r.starts), TFCL_I32), 1);
}

// The values come in the order in which they first appear.
static tfcl_value unique(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0];
  runs r = find_runs(b, x);
  tfcl_value first = unsorted(b, &r, tfcl_gather(b, r.order, r.starts, 0));
  tfcl_value is_new = tfcl_eq(b, first, r.positions);
  tfcl_value seen = tfcl_plus(b, tfcl_scan(b, TFCL_ADD, tfcl_convert(b, is_new, TFCL_I32), 0), -1);
  tfcl_shape shape = TFCL_SHAPE(tfcl_const_int(b, args->in[1], "the count"));
  args->out[1] = tfcl_gather(b, seen, first, 0);
  args->out[2] =
      tfcl_put(b, TFCL_ADD, tfcl_zeros(b, TFCL_I32, shape), args->out[1], tfcl_number(b, seen, 1));
  return tfcl_put(b, TFCL_REPLACE, tfcl_zeros(b, x->dtype, shape),
                  tfcl_where_else(b, is_new, seen, -1), x);
}

// For each of `values` [rows, m]: how many of `sorted` [rows, n] are less, or with `past_equals`
// not greater. It is a bisection, a bit at a time.
static tfcl_value search(tfcl_builder *b, tfcl_value sorted, tfcl_value values, bool past_equals) {
  int64_t length = sorted->shape.dims[1], step = 1;
  tfcl_value found = tfcl_zeros(b, TFCL_I32, values->shape);
  while (step <= length / 2) step *= 2;
  for (; step && length; step /= 2) {
    tfcl_value probe = tfcl_plus(b, found, (double)(step - 1)),
               bound = tfcl_gather(b, sorted, probe, 1);
    tfcl_value before = past_equals ? tfcl_unary(b, TFCL_NOT, tfcl_lt(b, values, bound))
                                    : tfcl_lt(b, bound, values);
    found = tfcl_select(b, tfcl_and(b, before, tfcl_within(b, probe, length)),
                        tfcl_plus(b, probe, 1), found);
  }
  return found;
}

static tfcl_value bound(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value sorted = args->in[0], values = args->in[1];
  tfcl_require_rank(b, sorted, 2, "the sorted input");
  tfcl_require_shape(b, values, TFCL_SHAPE(sorted->shape.dims[0], values->shape.dims[1]),
                     "the values");
  return search(b, sorted, values, args->def->variant);
}

static tfcl_value bucketize(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_tensor *listed = &tfcl_attr_of(args, "boundaries")->tensor;
  const float *bounds = listed->data;
  int64_t count = listed->shape.dims[0];
  for (int64_t i = 1; i < count; i++)
    tfcl_require(b, !(bounds[i] < bounds[i - 1]), "the boundaries must be sorted");
  tfcl_value x = args->in[0], sorted = tfcl_constant(b, TFCL_F32, TFCL_SHAPE(1, count), bounds);
  tfcl_dtype common = x->dtype == TFCL_F64 ? TFCL_F64 : TFCL_F32;
  tfcl_value values = tfcl_convert(b, tfcl_reshape(b, x, TFCL_SHAPE(1, tfcl_size(x))), common);
  return tfcl_reshape(b, search(b, tfcl_convert(b, sorted, common), values, true), x->shape);
}

const tfcl_op_def tfcl_sorting_ops[] = {
    {"TopKV2", top_k, TFCL_NUMBERS, .const_args = TFCL_ARG(1), .flags = TFCL_NO_UPCAST},
    {"NthElement", nth_element, TFCL_NUMBERS, .const_args = TFCL_ARG(1), .flags = TFCL_NO_UPCAST},
    {"Unique", unique, TFCL_ANY_TYPE, .shape_fn = count_unique},
    {"UniqueWithCounts", unique, TFCL_ANY_TYPE, .shape_fn = count_unique},
    {"LowerBound", bound, TFCL_NUMBERS, false},
    {"UpperBound", bound, TFCL_NUMBERS, true},
    {"Bucketize", bucketize, TFCL_NUMBERS},
    {0},
};
