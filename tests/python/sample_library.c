// sample_library.c: the library that test_libraries.py loads.
#include <tfcl/library.h>

static void pool_shape(tfcl_use *use) {
  int64_t width = use->tfcl->attribute(use, "width").integer;
  tfcl_shape *shape = &use->outputs[0].shape;
  if (shape->rank != 2 || width < 1 || shape->dims[1] % width)
    use->tfcl->fail(use, "the rows must be whole windows");
  else
    shape->dims[1] /= width;
}

static void pool_grid(tfcl_use *use, tfcl_grid *grid) {
  const int64_t *sizes = use->outputs[0].shape.dims;
  *grid = (tfcl_grid){{sizes[1], sizes[0], 1}};
}

static void pool_on_cpu(tfcl_use *use) {
  const tfcl_tensor *x = use->inputs, *y = use->outputs;
  int64_t width = use->tfcl->attribute(use, "width").integer;
  for (int64_t i = 0; i < x->shape.dims[0] * x->shape.dims[1]; i++)
    if (x->dtype == TFCL_F32)
      ((float *)y->data)[i / width] += ((float *)x->data)[i];
    else
      ((double *)y->data)[i / width] += ((double *)x->data)[i];
}

static void everything(tfcl_use *use, const tfcl_value *inputs, tfcl_value *outputs) {
  const tfcl_functions *f = use->tfcl;
  int64_t rows = f->describe(use, inputs[0]).shape.dims[0];
  tfcl_value x = f->slice(use, inputs[0], 1, 1, 3);
  tfcl_value negative = f->apply(use, "lt", x, f->number(use, x, 0), NULL);
  x = f->apply(use, "select", negative, f->apply(use, "exp", x, NULL, NULL), f->number(use, x, 7));
  tfcl_value columns = f->constant(use, &(tfcl_tensor){TFCL_I32, {1, {2}}, (int32_t[]){2, 0}});
  x = f->gather(use, x, f->broadcast(use, columns, &(tfcl_shape){2, {rows, 2}}), 1);
  tfcl_value ramp = f->iota(use, TFCL_I32, &(tfcl_shape){2, {rows, 3}}, 0);
  x = f->dot(use, f->move_axis(use, x, 0, 1), f->convert(use, ramp, TFCL_F32), 0, 1);
  x = f->reshape(use, f->reduce(use, "max", x, 1 << 1), &(tfcl_shape){2, {1, 2}});
  tfcl_value axis = f->constant(use, &(tfcl_tensor){TFCL_I32, {0}, (int32_t[]){0}});
  outputs[0] = f->builtin(use, "ConcatV2", (tfcl_value[]){x, x, axis}, 3);
}

static void faulty(tfcl_use *use, const tfcl_value *inputs, tfcl_value *outputs) {
  const tfcl_functions *f = use->tfcl;
  tfcl_value x = inputs[0];
  switch (f->attribute(use, "which").integer) {
    case 0: x = f->slice(use, x, 7, 0, 1); break;
    case 1: x = f->apply(use, "frob", x, NULL, NULL); break;
    case 2: x = f->builtin(use, "Frob", &x, 1); break;
    case 3: f->attribute(use, "absent"); break;
    case 4: x = f->apply(use, "add", x, NULL, NULL); break;
    case 5: return;
    case 6: x = f->reshape(use, x, &(tfcl_shape){1, {99}}); break;
    default: x = f->builtin(use, "AddV2", &x, 1);
  }
  outputs[0] = f->apply(use, "exp", x, NULL, NULL);
}

static const tfcl_op ops[] = {
    {"Pool", "T x", "T y", "int width", 1 << TFCL_F32, pool_shape, .zeroed = "y", .grid = pool_grid,
     .kernel = "int i = get_global_id(1) * y_shape[1] + get_global_id(0);\n"
               "for (int k = 0; k < width; k++) y[i] += x[i * width + k];",
     .cpu = pool_on_cpu},
    {"Pool", "T x", "T y", "int width", 1 << TFCL_F64, pool_shape, .zeroed = "y",
     .cpu = pool_on_cpu},
    {"Product", "T x, T y", "T z", "bool transpose_a = false", .builtin = "MatMul"},
    {"Everything", "float x", "float y", .formula = everything},
    {"Faulty", "T x", "T y", "int which", .formula = faulty},
};

TFCL_LIBRARY(ops);
