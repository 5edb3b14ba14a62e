// einsum.c: Einsum, as transposes around one dot.
#include <string.h>

#include "ops/lib/formula.h"

// An axis is labeled by its letter. An ellipsis's axes count down from ELLIPSIS, last axis first.
enum { ELLIPSIS = 255, LABELS = 256 };

typedef struct {
  tfcl_value x;
  tfcl_shape labels;
} operand;

static int64_t find(const tfcl_shape *labels, int64_t label) {
  for (int d = 0; d < labels->rank; d++)
    if (labels->dims[d] == label) return d;
  return -1;
}

static tfcl_shape parse_labels(tfcl_builder *b, const char *text, size_t length,
                               int64_t unlabeled) {
  tfcl_shape labels = TFCL_SCALAR;
  for (const char *at = text; at < text + length; at++) {
    if (*at != '.') {
      if (*at != ' ' && tfcl_require(b, (unsigned char)*at < 128, "labels must be ASCII"))
        tfcl_shape_add(&labels, *at);
    } else if (tfcl_require(b, tfcl_starts_with(at, "..."), "a dot must be part of an ellipsis")) {
      for (; unlabeled > 0; unlabeled--) tfcl_shape_add(&labels, ELLIPSIS + 1 - unlabeled);
      at += 2;
    }
  }
  if (labels.dims[TFCL_MAX_RANK - 1] == TFCL_TOO_MANY_AXES)
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "this needs more than %d axes", TFCL_MAX_RANK);
  return b->error ? TFCL_SCALAR : labels;
}

// Records each label's size in `sizes`, where -1 means unseen. Only ellipsis axes broadcast.
static void record_sizes(tfcl_builder *b, const operand *o, int64_t *sizes) {
  tfcl_require_rank(b, o->x, o->labels.rank, "an operand");
  for (int d = 0; d < o->labels.rank; d++) {
    int64_t label = o->labels.dims[d], size = o->x->shape.dims[d], known = sizes[label];
    bool broadcasts = label >= 128 && (size == 1 || known == 1);
    tfcl_require(b, known < 0 || known == size || broadcasts, "axes with one label differ in size");
    if (known < 0 || known == 1) sizes[label] = size;
  }
}

// Takes the diagonal over each repeated label, and drops the axes that broadcast.
static operand take_diagonals(tfcl_builder *b, operand o, const int64_t *sizes) {
  const tfcl_shape *input = &o.x->shape;
  tfcl_shape labels = TFCL_SCALAR, shape = TFCL_SCALAR;
  tfcl_view_attrs diagonal = {0};
  for (int d = 0; d < input->rank; d++) {
    int64_t label = o.labels.dims[d];
    if (input->dims[d] != sizes[label]) continue;
    if (find(&labels, label) < 0)
      tfcl_shape_add(&labels, label), tfcl_shape_add(&shape, sizes[label]);
    diagonal.step[find(&labels, label)] += tfcl_extent(input, d + 1, input->rank);
  }
  if (tfcl_elements(&shape) == tfcl_size(o.x))
    return (operand){tfcl_reshape(b, o.x, shape), labels};
  return (operand){tfcl_view(b, tfcl_flatten(b, o.x), shape, diagonal), labels};
}

// Appends the `labels` whose membership in `first` and `second` is `in_first` and `in_second`.
static void filter_labels(tfcl_shape *out, const tfcl_shape *labels, const tfcl_shape *first,
                          bool in_first, const tfcl_shape *second, bool in_second) {
  for (int d = 0; d < labels->rank; d++)
    if ((find(first, labels->dims[d]) >= 0) == in_first &&
        (find(second, labels->dims[d]) >= 0) == in_second)
      tfcl_shape_add(out, labels->dims[d]);
}

// Sums over the labels not in `target`, and transposes to its order. A label repeated in `target`
// puts the values on a diagonal.
static tfcl_value sum_and_transpose(tfcl_builder *b, operand o, const tfcl_shape *target) {
  tfcl_shape kept = TFCL_SCALAR, shape = {target->rank};
  uint32_t summed = 0;
  for (int d = 0; d < o.labels.rank; d++)
    if (find(target, o.labels.dims[d]) < 0)
      summed |= 1U << d;
    else
      tfcl_shape_add(&kept, o.labels.dims[d]);
  tfcl_value x = tfcl_reduce(b, TFCL_ADD, o.x, summed);
  tfcl_view_attrs view = tfcl_whole_view(shape.rank);
  for (int d = 0; d < shape.rank; d++) {
    int64_t axis = find(&kept, target->dims[d]);
    if (!tfcl_require(b, axis >= 0, "the output has a label that no input has")) return x;
    shape.dims[d] = x->shape.dims[axis];
    view.axis[d] = find(target, target->dims[d]) == d ? axis : -1;
  }
  x = tfcl_view(b, x, shape, view);
  for (int d = 0; d < shape.rank; d++) {
    if (view.axis[d] >= 0) continue;
    tfcl_value first = tfcl_iota(b, TFCL_I32, shape, find(target, target->dims[d]));
    x = tfcl_where_else(b, tfcl_eq(b, tfcl_iota(b, TFCL_I32, shape, d), first), x, 0);
  }
  return x;
}

static operand contract(tfcl_builder *b, operand lhs, operand rhs, const tfcl_shape *output) {
  tfcl_shape batch = TFCL_SCALAR, contracting = TFCL_SCALAR;
  filter_labels(&batch, &lhs.labels, &rhs.labels, true, output, true);
  filter_labels(&contracting, &lhs.labels, &rhs.labels, true, output, false);
  tfcl_shape left = batch, right = batch;
  filter_labels(&left, &lhs.labels, &rhs.labels, false, output, true);
  tfcl_shape result = left;
  tfcl_shape_extend(&left, &contracting, 0, contracting.rank);
  tfcl_shape_extend(&right, &contracting, 0, contracting.rank);
  filter_labels(&right, &rhs.labels, &lhs.labels, false, output, true);
  filter_labels(&result, &rhs.labels, &lhs.labels, false, output, true);
  tfcl_value x = sum_and_transpose(b, lhs, &left), y = sum_and_transpose(b, rhs, &right);
  if (b->error) return lhs;
  return (operand){tfcl_contract(b, x, y, (int)batch.rank, (int)contracting.rank), result};
}

static tfcl_value real_einsum(tfcl_builder *b, const tfcl_args *args) {
  const char *text = tfcl_attr_of(args, "equation")->string,
             *arrow = text ? strstr(text, "->") : NULL;
  if (!arrow || args->inputs > 2)
    return tfcl_fail(b, TFCL_INVALID_ARGUMENT,
                     "the equation needs an arrow, and one or two inputs");
  operand operands[2];
  int64_t sizes[LABELS], unlabeled = 0;
  memset(sizes, -1, sizeof sizes);
  for (int k = 0; k < args->inputs; k++) {
    size_t length = strcspn(text, ",-");
    if (!tfcl_require(b, (text + length == arrow) == (k == args->inputs - 1) && text[length],
                      "the equation does not have a term per input"))
      return args->in[0];
    int64_t extra = args->in[k]->shape.rank - parse_labels(b, text, length, 0).rank;
    operands[k] = (operand){args->in[k], parse_labels(b, text, length, extra)};
    record_sizes(b, &operands[k], sizes);
    unlabeled = tfcl_max_i64(unlabeled, extra);
    text += length + 1;
  }
  tfcl_shape output = parse_labels(b, arrow + 2, strlen(arrow + 2), unlabeled);
  if (!tfcl_require(b, !unlabeled || find(&output, ELLIPSIS) >= 0, "the output needs an ellipsis"))
    return args->in[0];
  operand y = take_diagonals(b, operands[0], sizes);
  if (args->inputs == 2) y = contract(b, y, take_diagonals(b, operands[1], sizes), &output);
  return sum_and_transpose(b, y, &output);
}

// It is linear in each input, so complex numbers take a real einsum for each choice of parts.
static tfcl_value einsum(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex sum = tfcl_as_complex(real_einsum(b, args));
  if (b->error || !tfcl_complex_input(args, 0).im) return sum.re;
  for (int choice = 1; choice < 1 << args->inputs; choice++) {
    tfcl_value in[2];
    for (int k = 0; k < args->inputs; k++) in[k] = (choice >> k & 1 ? args->imag_in : args->in)[k];
    tfcl_args parts = *args;
    parts.in = in;
    tfcl_value term = real_einsum(b, &parts);
    if (choice == 3)
      sum.re = tfcl_sub(b, sum.re, term);
    else
      sum.im = sum.im ? tfcl_add(b, sum.im, term) : term;
  }
  return tfcl_complex_output(args, 0, sum);
}

const tfcl_op_def tfcl_einsum_ops[] = {
    {"Einsum", einsum, TFCL_NUMBERS | TFCL_COMPLEX},
    {0},
};
