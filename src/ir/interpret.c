// interpret.c: each primitive as a loop over its elements. Floats accumulate in double.
#include "ir/interpret.h"

#include <stdlib.h>

#include "ir/scalar.h"
#include "ir/winograd.h"

// A node's operands: materialized in `data`, or else computed from `params` an element at a time.
typedef struct {
  const void *const *data;
  void *const *params;
} operands;

static tfcl_scalar operand(tfcl_value x, const operands *in, int k, int64_t i) {
  if (in->data) return tfcl_load_scalar(x->in[k]->dtype, in->data[k], i);
  return tfcl_interpret_element(x->in[k], i, in->params);
}

static tfcl_scalar source_at(tfcl_value x, const operands *in, const tfcl_shape *index) {
  return operand(x, in, 0, tfcl_ravel_index(&x->in[0]->shape, index));
}

static tfcl_scalar combine(tfcl_opcode op, tfcl_dtype dtype, tfcl_scalar a, tfcl_scalar b) {
  if (dtype == TFCL_F32) dtype = TFCL_F64;
  return tfcl_apply_scalar(op, dtype, dtype, (tfcl_scalar[]){a, b});
}

static tfcl_scalar view_or_pad(tfcl_value x, const operands *in, int64_t i) {
  int64_t source = tfcl_source_position(x, i);
  return source < 0 ? operand(x, in, 1, 0) : operand(x, in, 0, source);
}

static tfcl_scalar update_slice(tfcl_value x, const operands *in, int64_t i) {
  int64_t start = tfcl_clamp(operand(x, in, 2, 0).i, 0, tfcl_last_update_start(x));
  int64_t offset = i - start * tfcl_update_stride(x);
  tfcl_shape index = tfcl_unravel_index(&x->shape, offset);
  bool inside = offset >= 0;
  for (int d = 0; d < index.rank; d++) inside = inside && index.dims[d] < x->in[1]->shape.dims[d];
  return inside ? operand(x, in, 1, tfcl_ravel_index(&x->in[1]->shape, &index))
                : operand(x, in, 0, i);
}

static tfcl_scalar dynamic_slice(tfcl_value x, const operands *in, int64_t i) {
  tfcl_shape index = tfcl_unravel_index(&x->shape, i);
  int64_t max_start = x->in[0]->shape.dims[x->axis] - x->shape.dims[x->axis];
  index.dims[x->axis] += tfcl_clamp(operand(x, in, 1, 0).i, 0, max_start);
  return source_at(x, in, &index);
}

static tfcl_scalar gather(tfcl_value x, const operands *in, int64_t i) {
  tfcl_shape index = tfcl_unravel_index(&x->shape, i);
  int64_t requested = operand(x, in, 1, i).i;
  index.dims[x->axis] = tfcl_clamp(requested, 0, x->in[0]->shape.dims[x->axis] - 1);
  return source_at(x, in, &index);
}

static tfcl_scalar load(tfcl_value x, const operands *in, int64_t i) {
  tfcl_shape at = tfcl_unravel_index(&x->shape, i), index = x->in[0]->shape;
  for (int axis = 0; axis < index.rank; axis++) {
    int64_t position = operand(x, in, 1 + axis, x->in[1 + axis]->shape.rank ? i : 0).i;
    for (int d = 0; d < at.rank; d++) position += x->load.axis[d] == axis ? at.dims[d] : 0;
    if (position < 0 || position >= index.dims[axis]) return (tfcl_scalar){0};
    index.dims[axis] = position;
  }
  return source_at(x, in, &index);
}

// The j-th element that a REDUCE combines into its i-th result.
static tfcl_scalar reduce_term(tfcl_value x, const operands *in, int64_t i, int64_t j) {
  tfcl_shape index = x->in[0]->shape;
  for (int d = (int)index.rank - 1; d >= 0; d--) {
    int64_t *rest = tfcl_has_bit(x->reduction.axes, d) ? &j : &i, size = index.dims[d];
    index.dims[d] = *rest % size;
    *rest /= size;
  }
  return source_at(x, in, &index);
}

static tfcl_scalar dot_term(tfcl_value x, const operands *in, int64_t i, int64_t j) {
  int64_t k = tfcl_reduction_length(x), n = tfcl_dot_n(x), column = i % n;
  int64_t row = i / n, panel = x->reduction.panel ? x->reduction.panel : n;
  int64_t matrix =
      row / tfcl_dot_m(x) + column / panel;  // The batch or the panel: a dot never has both.
  tfcl_scalar a = operand(x, in, 0, row * k + j);
  tfcl_scalar b = operand(x, in, 1, (matrix * k + j) * panel + column % panel);
  return (tfcl_scalar){.f = a.f * b.f};
}

static tfcl_scalar reduction(tfcl_value x, const operands *in, int64_t i) {
  int64_t from = 0, to = tfcl_reduction_length(x);
  if (x->reduction.split_size) {
    int64_t per_split = tfcl_extent(&x->shape, 1, x->shape.rank);
    from = i / per_split * x->reduction.split_size;
    to = tfcl_min_i64(to, from + x->reduction.split_size);
    i %= per_split;
  }
  tfcl_scalar acc = tfcl_identity(x->reduction.combiner, x->dtype);
  for (int64_t j = from; j < to; j++) {
    tfcl_scalar term = x->op == TFCL_DOT ? dot_term(x, in, i, j) : reduce_term(x, in, i, j);
    acc = combine(x->reduction.combiner, x->dtype, acc, term);
  }
  return acc;
}

static tfcl_scalar scan(tfcl_value x, const operands *in, int64_t i, const void *output) {
  int64_t inner = x->shape.dims[2];
  tfcl_scalar term = operand(x, in, 0, i);
  if (i / inner % x->shape.dims[1] == 0) return term;
  tfcl_scalar before =
      output ? tfcl_load_scalar(x->dtype, output, i - inner) : scan(x, in, i - inner, NULL);
  return combine(x->reduction.combiner, x->dtype, before, term);
}

static tfcl_scalar scatter(tfcl_value x, const operands *in, int64_t i) {
  int64_t width = x->shape.dims[1];
  tfcl_scalar acc = operand(x, in, 0, i);
  for (int64_t j = 0; j < tfcl_size(x->in[1]); j++) {
    if (operand(x, in, 1, j).i != i / width) continue;
    tfcl_scalar update = operand(x, in, 2, j * width + i % width);
    acc = combine(x->reduction.combiner, x->dtype, acc, update);
  }
  return acc;
}

static int ascending(const void *first, const void *second) {
  uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
  return (a > b) - (a < b);
}

static void sort(tfcl_value x, uint64_t *entries) {
  int64_t length = x->shape.dims[1];
  for (int64_t i = 0, run; i < tfcl_size(x); i += run) {
    run = tfcl_min_i64(x->sort.run, length - i % length);
    qsort(entries + i, run, sizeof *entries, ascending);
  }
}

// Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Each counter gives four words.
static tfcl_scalar philox(tfcl_value x, const operands *in, int64_t i) {
  if (x->random.spacing) i = i / x->shape.dims[1] * x->random.spacing * 4 + i % x->shape.dims[1];
  uint64_t key = operand(x, in, 0, 0).i;
  uint64_t first = operand(x, in, 1, 0).i, low = first + i / 4;
  uint64_t high = (uint64_t)operand(x, in, 1, 1).i + (low < first);
  uint32_t word[4] = {low, low >> 32, high, high >> 32}, k0 = key, k1 = key >> 32;
  for (int round = 0; round < 10; round++, k0 += 0x9E3779B9U, k1 += 0xBB67AE85U) {
    uint64_t p = UINT64_C(0xD2511F53) * word[0], q = UINT64_C(0xCD9E8D57) * word[2];
    word[0] = (uint32_t)(q >> 32) ^ word[1] ^ k0;
    word[1] = q;
    word[2] = (uint32_t)(p >> 32) ^ word[3] ^ k1;
    word[3] = p;
  }
  return (tfcl_scalar){.i = word[i % 4]};
}

static tfcl_scalar to_winograd(tfcl_value x, const operands *in, int64_t i) {
  const tfcl_winograd_attrs *t = &x->winograd;
  const int64_t *image = x->in[0]->shape.dims;
  tfcl_shape shape = TFCL_SHAPE(t->points, t->points, image[0], t->count[0], t->count[1], image[3]);
  tfcl_shape at = tfcl_unravel_index(&shape, i);
  double sum = 0;
  for (int64_t j = 0; j < t->side * t->side; j++) {
    int64_t row = at.dims[3] * (t->points - 2) - t->low[0] + j / t->side;
    int64_t column = at.dims[4] * (t->points - 2) - t->low[1] + j % t->side;
    if (row < 0 || row >= image[1] || column < 0 || column >= image[2]) continue;
    sum += tfcl_winograd_weight(t, at.dims[0], j / t->side) *
           tfcl_winograd_weight(t, at.dims[1], j % t->side) *
           source_at(x, in, &TFCL_SHAPE(at.dims[2], row, column, at.dims[5])).f;
  }
  return (tfcl_scalar){.f = sum};
}

static tfcl_scalar from_winograd(tfcl_value x, const operands *in, int64_t i) {
  const tfcl_winograd_attrs *t = &x->winograd;
  tfcl_shape at = tfcl_unravel_index(&x->shape, i);
  int64_t row = at.dims[1], column = at.dims[2];
  int64_t tile = (at.dims[0] * t->count[0] + row / t->side) * t->count[1] + column / t->side;
  double sum = 0;
  for (int64_t j = 0; j < t->points * t->points; j++)
    sum += tfcl_winograd_weight(t, j / t->points, row % t->side) *
           tfcl_winograd_weight(t, j % t->points, column % t->side) *
           source_at(x, in, &TFCL_SHAPE(j, tile, at.dims[3])).f;
  return (tfcl_scalar){.f = sum};
}

static tfcl_scalar elementwise(tfcl_value x, const operands *in, int64_t i) {
  tfcl_scalar values[3];
  int count = tfcl_operands(x);
  for (int k = 0; k < count; k++) values[k] = operand(x, in, k, i);
  return tfcl_apply_scalar(x->op, x->in[count - 1]->dtype, x->dtype, values);
}

static tfcl_scalar element(tfcl_value x, const operands *in, int64_t i, const void *output) {
  switch (x->op) {
    case TFCL_CONST: return x->constant.splat;
    case TFCL_IOTA:
      return tfcl_scalar_of(x->dtype, (double)tfcl_unravel_index(&x->shape, i).dims[x->axis]);
    case TFCL_VIEW:
    case TFCL_PAD: return view_or_pad(x, in, i);
    case TFCL_DYNAMIC_SLICE: return dynamic_slice(x, in, i);
    case TFCL_UPDATE_SLICE: return update_slice(x, in, i);
    case TFCL_GATHER: return gather(x, in, i);
    case TFCL_LOAD: return load(x, in, i);
    case TFCL_SIZE: return (tfcl_scalar){.i = x->size};
    case TFCL_REDUCE:
    case TFCL_DOT: return reduction(x, in, i);
    case TFCL_CONDITIONAL: return operand(x, in, (int)operand(x, in, 2, 0).i, i);
    case TFCL_CASE: return operand(x, in, 2 - (int)operand(x, in, 0, 0).i, i);
    case TFCL_SCAN: return scan(x, in, i, output);
    case TFCL_SCATTER: return scatter(x, in, i);
    case TFCL_SORT: return operand(x, in, 0, i);  // tfcl_interpret_node() sorts these.
    case TFCL_RANDOM: return philox(x, in, i);
    case TFCL_TO_WINOGRAD: return to_winograd(x, in, i);
    case TFCL_FROM_WINOGRAD: return from_winograd(x, in, i);
    default: return elementwise(x, in, i);
  }
}

tfcl_scalar tfcl_interpret_element(tfcl_value x, int64_t index, void *const *params) {
  const void *data = x->op == TFCL_PARAM && params ? params[x->param]
                     : x->op == TFCL_CONST         ? x->constant.data
                                                   : NULL;
  if (data) return tfcl_load_scalar(x->dtype, data, index);
  if (x->op == TFCL_RESHAPE) return tfcl_interpret_element(x->in[0], index, params);
  return element(x, &(operands){.params = params}, index, NULL);
}

const void *tfcl_interpret_node(tfcl_arena *arena, tfcl_value x, const void *const *inputs) {
  if (x->op == TFCL_RESHAPE) return inputs[0];
  if (x->op == TFCL_CONST && x->constant.data) return x->constant.data;
  int64_t count = tfcl_size(x);
  void *data = tfcl_arena_alloc(arena, count, tfcl_dtype_size(x->dtype));
  for (int64_t i = 0; i < count; i++)
    tfcl_store_scalar(x->dtype, data, i, element(x, &(operands){inputs}, i, data));
  if (x->op == TFCL_SORT) sort(x, data);
  return data;
}
