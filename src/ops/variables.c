// variables.c: ops that read and update a variable, which is their first input. An op on a
// TensorFlow 1 reference variable shares the formula of its resource counterpart.
#include "ops/slices.h"

static tfcl_value read_variable(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value variable = args->in[0];
  tfcl_dtype dtype = tfcl_type_attr(args, tfcl_attr_of(args, "dtype")->name ? "dtype" : "T");
  tfcl_require(b, variable->dtype == dtype, "the variable holds %s, not %s",
               tfcl_dtype_name(variable->dtype), tfcl_dtype_name(dtype));
  return variable;
}

static tfcl_value assign(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value old = read_variable(b, args), value = args->in[1];
  tfcl_opcode op = args->def->variant;
  tfcl_require_shape(b, value, old->shape, "the update");
  return args->in[0] = op == TFCL_REPLACE ? value : tfcl_binary(b, op, old, value);
}

static tfcl_value assign_slice(tfcl_builder *b, const tfcl_args *args) {
  return args->in[0] = tfcl_assign_slice(b, args, read_variable(b, args), args->in[4]);
}

static tfcl_value gather(tfcl_builder *b, const tfcl_args *args) {
  int64_t batch = tfcl_int_attr(args, "batch_dims");
  return tfcl_take_checked(b, read_variable(b, args), args->in[1], batch, batch);
}

static tfcl_value gather_nd(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_take_nd(b, args, read_variable(b, args), args->in[1]);
}

static tfcl_value scatter(tfcl_builder *b, const tfcl_args *args) {
  if (args->def->variant == TFCL_DIV && tfcl_size(args->in[1])) tfcl_assert_divisor(b, args->in[2]);
  tfcl_assert_in_range(b, args->in[1], args->in[0]->shape.dims[0], "index");
  return args->in[0] =
             tfcl_put(b, args->def->variant, read_variable(b, args), args->in[1], args->in[2]);
}

static tfcl_value scatter_nd(tfcl_builder *b, const tfcl_args *args) {
  return args->in[0] = tfcl_put_nd(b, args, args->def->variant, read_variable(b, args), args->in[1],
                                   args->in[2]);
}

// A resource op and its reference op. Upcasting the variable would touch all of its rows.
#define BOTH_OPS(resource, reference, ...)            \
  {resource, __VA_ARGS__, .flags = TFCL_NO_UPCAST}, { \
    reference, __VA_ARGS__, .flags = TFCL_NO_UPCAST   \
  }
#define SCATTER(name, ...) BOTH_OPS("ResourceScatter" name, "Scatter" name, __VA_ARGS__)

const tfcl_op_def tfcl_variable_ops[] = {
    {"ReadVariableOp", read_variable, TFCL_MOVABLE, .flags = TFCL_CLUSTER_ONLY},
    {"AssignVariableOp", assign, TFCL_MOVABLE, TFCL_REPLACE, .flags = TFCL_CLUSTER_ONLY},
    {"Assign", NULL, TFCL_MOVABLE, .flags = TFCL_NO_CLUSTER},
    BOTH_OPS("AssignAddVariableOp", "AssignAdd", assign, TFCL_ADDITIVE, TFCL_ADD),
    BOTH_OPS("AssignSubVariableOp", "AssignSub", assign, TFCL_ADDITIVE, TFCL_SUB),
    BOTH_OPS("ResourceStridedSliceAssign", "StridedSliceAssign", assign_slice, TFCL_MOVABLE,
             .const_args = TFCL_ARG(1) | TFCL_ARG(2) | TFCL_ARG(3)),
    {"ResourceGather", gather, TFCL_MOVABLE},
    {"ResourceGatherNd", gather_nd, TFCL_MOVABLE},
    SCATTER("Update", scatter, TFCL_MOVABLE, TFCL_REPLACE),
    SCATTER("Add", scatter, TFCL_ADDITIVE, TFCL_ADD),
    SCATTER("Sub", scatter, TFCL_ADDITIVE, TFCL_SUB),
    SCATTER("Mul", scatter, TFCL_NUMBERS, TFCL_MUL),
    SCATTER("Div", scatter, TFCL_NUMBERS, TFCL_DIV),
    SCATTER("Min", scatter, TFCL_NUMBERS, TFCL_MIN),
    SCATTER("Max", scatter, TFCL_NUMBERS, TFCL_MAX),
    SCATTER("NdUpdate", scatter_nd, TFCL_MOVABLE, TFCL_REPLACE),
    SCATTER("NdAdd", scatter_nd, TFCL_ADDITIVE, TFCL_ADD),
    SCATTER("NdSub", scatter_nd, TFCL_ADDITIVE, TFCL_SUB),
    SCATTER("NdMin", scatter_nd, TFCL_NUMBERS, TFCL_MIN),
    SCATTER("NdMax", scatter_nd, TFCL_NUMBERS, TFCL_MAX),
    {0},
};
