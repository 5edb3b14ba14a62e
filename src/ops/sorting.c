// sorting.c: ops built on sorting (top-k, unique) and on binary search.
#include "ops/sorting.h"

// Sorts along the last axis. Returns the first `count` values, and sets `order` to their indices.
static tfcl_value partial_sort(tfcl_builder *b, tfcl_value x, bool descending, int64_t count,
                               tfcl_value *order) {
  int64_t last = x->shape.rank - 1;
  *order = x;
  if (!tfcl_require(b, last >= 0 && count >= 0 && count <= x->shape.dims[last],
                    "the last axis does not have %" PRId64 " elements", count))
    return x;
  tfcl_value rows = tfcl_reshape(b, x, tfcl_collapse(&x->shape, 0, last));
  *order = tfcl_reshape(b, tfcl_argsort(b, rows, descending, count),
                        tfcl_with_size(x->shape, last, count));
  return tfcl_gather(b, x, *order, last);
}

static tfcl_value top_k(tfcl_builder *b, const tfcl_args *args) {
  tfcl_require_rank(b, args->in[1], 0, "k");
  return partial_sort(b, args->in[0], true, tfcl_const_int(b, args->in[1], "k"), &args->out[1]);
}

// The result is exact, which meets any recall target.
static tfcl_value approx_top_k(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], order;
  int64_t last = x->shape.rank - 1;
  int64_t axis = tfcl_axis(b, tfcl_int_attr(args, "reduction_dimension"), x->shape.rank);
  if (b->error) return x;
  tfcl_value values =
      partial_sort(b, tfcl_move_axis(b, x, axis, last), tfcl_int_attr(args, "is_max_k"),
                   tfcl_int_attr(args, "k"), &order);
  if (b->error) return x;
  args->out[1] = tfcl_move_axis(b, order, last, axis);
  return tfcl_move_axis(b, values, last, axis);
}

static tfcl_value nth_element(tfcl_builder *b, const tfcl_args *args) {
  int64_t n = tfcl_const_int(b, args->in[1], "n");
  tfcl_value order,
      values = partial_sort(b, args->in[0], tfcl_int_attr(args, "reverse"), n + 1, &order);
  if (!tfcl_require(b, n >= 0, "n must not be negative")) return values;
  return tfcl_index_axis(b, values, values->shape.rank - 1, n);
}

// For each position in a sorted vector: its original index, and where its run of equals starts.
typedef struct {
  tfcl_value order, starts, positions;
} runs;

static runs find_runs(tfcl_builder *b, tfcl_value x) {
  runs r = {x, x, x};
  if (!tfcl_require_rank(b, x, 1, "the input")) return r;
  tfcl_value values = partial_sort(b, x, false, tfcl_size(x), &r.order);
  tfcl_value prev = tfcl_previous(b, values, 0);
  r.positions = tfcl_iota(b, TFCL_I32, x->shape, 0);
  r.starts =
      tfcl_scan(b, TFCL_MAX, tfcl_where_else(b, tfcl_ne(b, values, prev), r.positions, 0), 0);
  return r;
}

static tfcl_value unsort(tfcl_builder *b, const runs *r, tfcl_value x) {
  return tfcl_put_with(b, TFCL_REPLACE, tfcl_zeros(b, x->dtype, x->shape), r->order, x,
                       TFCL_NO_DUPLICATES);
}

tfcl_value tfcl_count_repeats(tfcl_builder *b, tfcl_value x) {
  runs r = find_runs(b, x);
  return unsort(b, &r, tfcl_sub(b, r.positions, r.starts));
}

// Passes on where each element's value first occurs.
static tfcl_value count_unique(tfcl_builder *b, const tfcl_args *args) {
  runs r = find_runs(b, args->in[0]);
  args->out[1] = unsort(b, &r, tfcl_convert(b, tfcl_gather(b, r.order, r.starts, 0), TFCL_I64));
  return tfcl_count_true(b, tfcl_eq(b, r.positions, r.starts));
}

// The unique values are in order of first occurrence.
static tfcl_value unique(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value x = args->in[0], first = args->in[2];
  tfcl_value is_new = tfcl_eq(b, first, tfcl_iota(b, TFCL_I64, x->shape, 0));
  tfcl_value ids = tfcl_plus(b, tfcl_scan(b, TFCL_ADD, tfcl_convert(b, is_new, TFCL_I32), 0), -1);
  tfcl_shape shape = TFCL_SHAPE(tfcl_const_int(b, args->in[1], "the count"));
  args->out[1] = tfcl_gather(b, ids, first, 0);
  args->out[2] =
      tfcl_put(b, TFCL_ADD, tfcl_zeros(b, TFCL_I32, shape), args->out[1], tfcl_number(b, ids, 1));
  return tfcl_put_with(b, TFCL_REPLACE, tfcl_zeros(b, x->dtype, shape),
                       tfcl_where_else(b, is_new, ids, -1), x, TFCL_NO_DUPLICATES);
}

// The binary search is unrolled, and finds one bit per step.
tfcl_value tfcl_search_sorted(tfcl_builder *b, tfcl_value sorted, tfcl_value values, bool upper) {
  int64_t length = sorted->shape.dims[1], step = 1;
  tfcl_value count = tfcl_zeros(b, TFCL_I32, values->shape);
  while (step <= length / 2) step *= 2;
  for (; step && length; step /= 2) {
    tfcl_value probe = tfcl_plus(b, count, (double)(step - 1)),
               pivot = tfcl_gather(b, sorted, probe, 1);
    tfcl_value before = upper ? tfcl_not(b, tfcl_lt(b, values, pivot)) : tfcl_lt(b, pivot, values);
    count = tfcl_select(b, tfcl_and(b, before, tfcl_in_range(b, probe, length)),
                        tfcl_plus(b, probe, 1), count);
  }
  return count;
}

static tfcl_value search_bound(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value sorted = args->in[0], values = args->in[1];
  tfcl_require_rank(b, sorted, 2, "the sorted input");
  tfcl_require_shape(b, values, TFCL_SHAPE(sorted->shape.dims[0], values->shape.dims[1]),
                     "the values");
  return tfcl_search_sorted(b, sorted, values, args->def->variant);
}

static tfcl_value bucketize(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_tensor *attr = &tfcl_attr_of(args, "boundaries")->tensor;
  const float *bounds = attr->data;
  int64_t count = attr->shape.dims[0];
  for (int64_t i = 1; i < count; i++)
    tfcl_require(b, !(bounds[i] < bounds[i - 1]), "the boundaries must be sorted");
  tfcl_value x = args->in[0], sorted = tfcl_constant(b, TFCL_F32, TFCL_SHAPE(1, count), bounds);
  tfcl_dtype common = x->dtype == TFCL_F64 ? TFCL_F64 : TFCL_F32;
  tfcl_value values = tfcl_convert(b, tfcl_reshape(b, x, TFCL_SHAPE(1, tfcl_size(x))), common);
  return tfcl_reshape(b, tfcl_search_sorted(b, tfcl_convert(b, sorted, common), values, true),
                      x->shape);
}

const tfcl_op_def tfcl_sorting_ops[] = {
    {"TopKV2", top_k, TFCL_NUMBERS, .const_args = TFCL_ARG(1), .flags = TFCL_NO_UPCAST},
    {"ApproxTopK", approx_top_k, TFCL_FLOATS, .flags = TFCL_NO_UPCAST},
    {"NthElement", nth_element, TFCL_NUMBERS, .const_args = TFCL_ARG(1), .flags = TFCL_NO_UPCAST},
    {"Unique", unique, TFCL_ANY_TYPE, .flags = TFCL_SHAPE_FN_PASSES_ON, .shape_fn = count_unique},
    {"UniqueWithCounts", unique, TFCL_ANY_TYPE, .flags = TFCL_SHAPE_FN_PASSES_ON,
     .shape_fn = count_unique},
    {"LowerBound", search_bound, TFCL_NUMBERS, false},
    {"UpperBound", search_bound, TFCL_NUMBERS, true},
    {"Bucketize", bucketize, TFCL_NUMBERS},
    {0},
};
