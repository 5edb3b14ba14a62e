// own_kernel.c: a float32 kernel for CustomDiv. With this library on TFCL_KERNEL_PATH, it replaces
// the built-in division, and programs need no change.
#include <tfcl/library.h>

static const char header[] =
    "// The element of an input that broadcasts to element i of the output.\n"
    "int source_of(int i, const int *shape, int rank, const int *own_shape, int own_rank) {\n"
    "  int at = 0;\n"
    "  for (int d = 1, stride = 1; d <= own_rank; stride *= own_shape[own_rank - d++]) {\n"
    "    if (own_shape[own_rank - d] > 1) at += i % shape[rank - d] * stride;\n"
    "    i /= shape[rank - d];\n"
    "  }\n"
    "  return at;\n"
    "}\n";

static const tfcl_op ops[] = {
    {.name = "CustomDiv",
     .inputs = "float x, float y",
     .outputs = "float z",
     .attributes = "float epsilon = 0",
     .types = 1 << TFCL_F32,
     .header = header,
     .kernel = "int i = get_global_id(0);\n"
               "float divisor = y[source_of(i, z_shape, z_rank, y_shape, y_rank)] + epsilon;\n"
               "z[i] = x[source_of(i, z_shape, z_rank, x_shape, x_rank)] / divisor;\n"},
};

TFCL_LIBRARY(ops);
