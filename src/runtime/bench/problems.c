// problems.c: parses a problem's description, and lowers it through the op table.
#include "runtime/bench/problems.h"

#include <stdlib.h>
#include <string.h>

#include "ops/lib/formula.h"
#include "ops/table.h"

static tfcl_value param(tfcl_builder *b, const tfcl_problem *p, tfcl_shape shape) {
  return tfcl_convert(b, tfcl_add_param(b, p->dtype, shape, false), TFCL_F32);
}

#define PARAM(b, ...) param(b, p, TFCL_SHAPE(__VA_ARGS__))

static tfcl_value lower(tfcl_builder *b, const char *op, tfcl_attrs attrs, tfcl_value *in,
                        int count) {
  const tfcl_op_def *def = tfcl_find_op(b->origin = op);
  return def->lower(b, &(tfcl_args){def, &attrs, count, 1, in, NULL, (tfcl_dtype[]){TFCL_F32}});
}

static tfcl_value matmul(tfcl_builder *b, tfcl_problem *p) {
  int64_t m = p->sizes[0], k = p->sizes[1], n = p->sizes[2];
  bool transpose_a = tfcl_equal(p->kind, "product-tn");
  bool transpose_b = tfcl_equal(p->kind, "product-nt");
  tfcl_attr attrs[] = {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}};
  tfcl_value lhs = transpose_a ? PARAM(b, k, m) : PARAM(b, m, k);
  tfcl_value rhs = transpose_b ? PARAM(b, n, k) : PARAM(b, k, n);
  p->operations = tfcl_elements(&TFCL_SHAPE(2, m, k, n));
  return lower(b, "MatMul", (tfcl_attrs){attrs, 2}, (tfcl_value[]){lhs, rhs}, 2);
}

static tfcl_value convolution(tfcl_builder *b, tfcl_problem *p) {
  int64_t batch = p->sizes[0], side = p->sizes[1], in = p->sizes[2], out = p->sizes[3];
  int64_t window = p->sizes[4], stride = p->sizes[5], outputs = tfcl_ceil_div(side, stride);
  tfcl_attr attr_list[] = {{"padding", .string = "SAME"},
                           {"strides", .list = {4, (int64_t[]){1, stride, stride, 1}}}};
  tfcl_attrs attrs = {attr_list, 2};
  tfcl_shape shapes[] = {TFCL_SHAPE(batch, side, side, in), TFCL_SHAPE(window, window, in, out)};
  p->operations = tfcl_elements(&TFCL_SHAPE(2, batch, outputs, outputs, window, window, in, out));
  // The operand whose gradient is computed, or -1.
  int wrt = tfcl_equal(p->kind, "conv-input") ? 0 : tfcl_equal(p->kind, "conv-filter") ? 1 : -1;
  tfcl_value args[3];
  for (int k = 0; k < 2; k++)
    args[k] = k == wrt ? tfcl_vector(b, TFCL_I32, shapes[k].dims, 4) : param(b, p, shapes[k]);
  if (wrt < 0)
    return lower(b, tfcl_equal(p->kind, "conv") ? "Conv2D" : "DepthwiseConv2dNative", attrs, args,
                 2);
  args[2] = PARAM(b, batch, outputs, outputs, out);
  return lower(b, wrt ? "Conv2DBackpropFilter" : "Conv2DBackpropInput", attrs, args, 3);
}

static tfcl_value matrix_op(tfcl_builder *b, tfcl_problem *p) {
  tfcl_value x = PARAM(b, p->sizes[0], p->sizes[1]);
  b->origin = p->kind;
  if (tfcl_equal(p->kind, "softmax")) return lower(b, "Softmax", (tfcl_attrs){0}, &x, 1);
  if (tfcl_equal(p->kind, "add")) return tfcl_add(b, x, PARAM(b, p->sizes[0], p->sizes[1]));
  if (tfcl_equal(p->kind, "tanh")) return tfcl_unary(b, TFCL_TANH, x);
  if (tfcl_equal(p->kind, "transpose")) return tfcl_move_axis(b, x, 0, 1);
  return tfcl_reduce(b, TFCL_ADD, x, tfcl_equal(p->kind, "sum-rows") ? 2 : 1);
}

static const struct {
  const char *kinds;
  int sizes;
  tfcl_value (*build)(tfcl_builder *, tfcl_problem *);
} families[] = {
    {"product product-tn product-nt", 3, matmul},
    {"conv conv-input conv-filter depthwise", 6, convolution},
    {"sum-rows sum-columns softmax add tanh transpose", 2, matrix_op},
};

tfcl_problem tfcl_build_problem(tfcl_builder *b, const char *line) {
  size_t length = strcspn(line, " ");
  tfcl_problem p = {tfcl_format(b->arena, "%.*s", (int)length, line)};
  for (size_t f = 0; f < TFCL_COUNT(families); f++) {
    if (!tfcl_is_one_of(p.kind, families[f].kinds)) continue;
    char *rest = (char *)line + length;
    bool valid = true;
    for (int i = 0; i < families[f].sizes; i++) {
      p.sizes[i] = strtoll(rest, &rest, 10);
      valid = valid && p.sizes[i] > 0 && p.sizes[i] <= INT32_MAX;
    }
    rest += strspn(rest, " ");
    static const tfcl_dtype narrow[] = {TFCL_F16, TFCL_BF16, TFCL_I8};
    p.dtype = TFCL_F32;
    for (size_t i = 0; i < TFCL_COUNT(narrow); i++)
      if (tfcl_equal(rest, tfcl_dtype_name(narrow[i]))) p.dtype = narrow[i];
    valid = valid && (!*rest || tfcl_equal(rest, tfcl_dtype_name(p.dtype)));
    if (tfcl_require(b, valid, "%s takes %d positive sizes, and perhaps float16, bfloat16 or int8",
                     p.kind, families[f].sizes))
      tfcl_add_result(b, families[f].build(b, &p), TFCL_TO_DEVICE, 0);
    return p;
  }
  tfcl_fail(b, TFCL_INVALID_ARGUMENT, "\"%s\" is not a kind of problem; there are: %s %s %s",
            p.kind, families[0].kinds, families[1].kinds, families[2].kinds);
  return p;
}
