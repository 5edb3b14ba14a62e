// call_formula.c: calls an op's formula. It decodes and upcasts the inputs, and rounds and encodes
// the results.
#include "base/system.h"
#include "ops/lib/formula.h"
#include "ops/lib/steps.h"

enum { EXTRA_OUTPUTS = 8 };  // A formula may set outputs that older versions of its op lack.

static tfcl_op_type input_type(const tfcl_step *step, int k, tfcl_value x) {
  bool encoded = k < step->input_types.count && tfcl_type_in(step->input_types.at[k], TFCL_ENCODED);
  return encoded ? step->input_types.at[k] : (tfcl_op_type)x->dtype;
}

// The type that a formula takes a tensor for.
static tfcl_op_type taken_as(const tfcl_op_def *def, tfcl_op_type type) {
  return def->flags & TFCL_NO_DECODING ? (tfcl_op_type)tfcl_encoded_dtype(type) : type;
}

static void locate_error(tfcl_builder *b, const tfcl_step *step, const tfcl_value *in) {
  tfcl_strbuf shapes = {.arena = b->arena};
  for (int k = 0; k < step->inputs.count; k++) {
    tfcl_op_type type = input_type(step, k, in[k]);
    tfcl_shape shape = tfcl_decoded_shape(type, in[k]->shape);
    tfcl_appendf(&shapes, "%s%s%s", k ? ", " : "", tfcl_op_type_name(type),
                 tfcl_shape_text(b->arena, &shape));
  }
  bool named = !tfcl_equal(step->name, step->def->name);
  b->error = tfcl_format(b->arena, "%s(%s)%s%s: %s", b->origin, tfcl_string(&shapes),
                         named ? " at node " : "", named ? step->name : "", b->error);
}

// An op that accepts bools does no arithmetic, so it needs no upcast.
static tfcl_value upcast(tfcl_builder *b, const tfcl_op_def *def, tfcl_value x) {
  bool keep_type = def->types & TFCL_BOOLS || def->flags & TFCL_NO_UPCAST;
  return keep_type ? x : tfcl_widen(b, x);
}

// Calls the formula again, with each complex input's imaginary part in place of its real part.
// `args` has the real parts' results, and `given` the inputs before any assignment.
static void call_on_imaginary_parts(tfcl_builder *b, const tfcl_args *args,
                                    const tfcl_complex *given) {
  tfcl_args imaginary = *args;
  imaginary.in = TFCL_NEW(b->arena, tfcl_value, args->inputs);
  imaginary.out = args->imag_out, imaginary.imag_in = imaginary.imag_out = NULL;
  bool any = false;
  for (int k = 0; k < args->inputs; k++) {
    imaginary.in[k] = given[k].im ? given[k].im : given[k].re;
    any |= given[k].im != NULL;
  }
  if (!any || b->error) return;
  imaginary.out[0] = args->def->lower(b, &imaginary);
  for (int k = 0; k < args->inputs; k++)
    if (given[k].im) args->imag_in[k] = imaginary.in[k];
}

static tfcl_args new_args(tfcl_builder *b, const tfcl_step *step) {
  int inputs = step->inputs.count, outputs = step->outputs.count;
  tfcl_dtype *types = TFCL_NEW(b->arena, tfcl_dtype, outputs);
  for (int k = 0; k < outputs; k++)
    types[k] = tfcl_decoded_dtype(taken_as(step->def, step->outputs.at[k]));
  tfcl_args args = {step->def, &step->attrs,   inputs,
                    outputs,   .types = types, .op_types = step->outputs.at};
  args.in = TFCL_NEW(b->arena, tfcl_value, inputs);
  args.imag_in = TFCL_NEW(b->arena, tfcl_value, inputs);
  args.out = TFCL_NEW(b->arena, tfcl_value, outputs + EXTRA_OUTPUTS);
  args.imag_out = TFCL_NEW(b->arena, tfcl_value, outputs + EXTRA_OUTPUTS);
  return args;
}

tfcl_value *tfcl_call_formula(tfcl_builder *b, const tfcl_step *step, tfcl_value *in) {
  const tfcl_op_def *def = step->def;
  tfcl_args args = new_args(b, step);
  tfcl_complex *given = TFCL_NEW(b->arena, tfcl_complex, args.inputs);
  for (int k = 0; k < args.inputs; k++) {
    given[k] = tfcl_decode(b, taken_as(def, input_type(step, k, in[k])), in[k]);
    args.in[k] = given[k].re = upcast(b, def, given[k].re), args.imag_in[k] = given[k].im;
  }
  b->unchecked = tfcl_int_attr(&args, TFCL_UNCHECKED_ATTR);
  unsigned precision = tfcl_extend_precision();
  args.out[0] = (step->is_shape_fn ? def->shape_fn : def->lower)(b, &args);
  if ((def->types & TFCL_BY_PARTS) == TFCL_BY_PARTS && !step->is_shape_fn)
    call_on_imaginary_parts(b, &args, given);
  tfcl_restore_precision(precision);
  if (b->error) locate_error(b, step, in);
  for (int k = 0; k < args.outputs && !b->error; k++)
    args.out[k] = tfcl_encode(b, taken_as(def, step->outputs.at[k]),
                              (tfcl_complex){args.out[k], args.imag_out[k]});
  for (int k = 0; k < args.inputs && !b->error; k++)
    if (args.in[k] != given[k].re || args.imag_in[k] != given[k].im)
      in[k] = tfcl_encode(b, input_type(step, k, in[k]), tfcl_complex_input(&args, k));
  return args.out;
}
