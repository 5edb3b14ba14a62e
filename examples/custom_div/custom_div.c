// custom_div.c: x / (y + epsilon) through tfcl's built-in division, and its gradient.
#include <tfcl/library.h>

enum { TYPES = 1 << TFCL_F32 | 1 << TFCL_BF16 };

static void divide(tfcl_use *use, const tfcl_value *inputs, tfcl_value *outputs) {
  const tfcl_functions *tfcl = use->tfcl;
  tfcl_value epsilon = tfcl->number(use, inputs[1], tfcl->attribute(use, "epsilon").real);
  tfcl_value operands[] = {inputs[0], tfcl->apply(use, "add", inputs[1], epsilon, NULL)};
  outputs[0] = tfcl->builtin(use, "RealDiv", operands, 2);
}

static const tfcl_op ops[] = {
    {.name = "CustomDiv",
     .inputs = "T x, T y",
     .outputs = "T z",
     .attributes = "float epsilon = 0",
     .types = TYPES,
     .formula = divide,
     .gradient = "CustomDivGrad"},
    {.name = "CustomDivGrad",
     .inputs = "T x, T y, T z, T dz",
     .outputs = "T dx, T dy",
     .attributes = "float epsilon = 0",
     .types = TYPES,
     .elementwise = "dx = dz / (y + epsilon); dy = -dx * z;"},
};

TFCL_LIBRARY(ops);
