// computation.c: lowers a computation by calling each step's formula. A variable is tracked as its
// latest SSA value, and written once, at the end.
#include "ops/lib/computation.h"

#include "ir/interpret.h"
#include "ops/lib/formula.h"

typedef struct {
  const int *aliases;
  tfcl_value *inputs;    // For a variable, its latest value.
  tfcl_value **outputs;  // Per step.
} environment;

static tfcl_value *lookup(const environment *env, tfcl_wire wire) {
  return wire.step < 0 ? &env->inputs[env->aliases[wire.output]]
                       : &env->outputs[wire.step][wire.output];
}

static tfcl_status step_error(tfcl_builder *b, const tfcl_step *step, const environment *env) {
  tfcl_strbuf shapes = {.arena = b->arena};
  for (int k = 0; k < step->inputs.count; k++)
    tfcl_appendf(&shapes, "%s%s", k ? ", " : "",
                 tfcl_type_text(b->arena, *lookup(env, step->inputs.at[k])));
  bool named = !tfcl_equal(step->name, step->def->name);
  return tfcl_status_note(tfcl_builder_status(b), "%s(%s)%s%s", b->origin, tfcl_string(&shapes),
                          named ? " at node " : "", named ? step->name : "");
}

// An op that accepts bools does no arithmetic, so it needs no upcast.
static tfcl_value upcast(tfcl_builder *b, const tfcl_op_def *def, tfcl_value x) {
  bool keep_type = def->types & TFCL_BOOLS || def->flags & TFCL_NO_UPCAST;
  return keep_type ? x : tfcl_widen(b, x);
}

static tfcl_status lower_step(tfcl_builder *b, const tfcl_step *step, environment *env, int index) {
  enum { EXTRA_OUTPUTS = 8 };  // A formula may set outputs that older versions of its op lack.
  int count = step->inputs.count, outputs = step->outputs.count;
  b->origin = step->def->name;
  tfcl_value *before = TFCL_NEW(b->arena, tfcl_value, count);
  for (int k = 0; k < count; k++)
    before[k] = upcast(b, step->def, *lookup(env, step->inputs.at[k]));
  tfcl_value *in = tfcl_arena_copy(b->arena, before, count * sizeof(tfcl_value));
  tfcl_value *out = TFCL_NEW(b->arena, tfcl_value, outputs + EXTRA_OUTPUTS);
  tfcl_args args = {step->def, &step->attrs, count, outputs, in, out, step->outputs.at};
  b->unchecked = tfcl_int_attr(&args, TFCL_UNCHECKED_ATTR);
  out[0] = (step->is_shape_fn ? step->def->shape_fn : step->def->lower)(b, &args);
  if (b->error) return step_error(b, step, env);
  for (int k = 0; k < outputs; k++) out[k] = tfcl_convert(b, out[k], step->outputs.at[k]);
  env->outputs[index] = out;
  for (int k = 0; k < count; k++) {
    tfcl_value *variable = lookup(env, step->inputs.at[k]);
    if (in[k] != before[k]) *variable = tfcl_convert(b, in[k], (*variable)->dtype);
  }
  return TFCL_OK;
}

void tfcl_inline(tfcl_builder *b, const tfcl_computation *computation, const tfcl_value *inputs,
                 tfcl_value *outputs) {
  int count = computation->inputs.count, *aliases = TFCL_NEW(b->arena, int, count);
  for (int i = 0; i < count; i++) aliases[i] = i;
  const char *origin = b->origin;
  tfcl_require(b, ++b->depth <= 8, "formulas are nested too deeply; does one use its own op?");
  environment env = {aliases, tfcl_arena_copy(b->arena, inputs, count * sizeof(tfcl_value)),
                     TFCL_NEW(b->arena, tfcl_value *, computation->steps.count)};
  for (int s = 0; s < computation->steps.count && !b->error; s++) {
    tfcl_status status = lower_step(b, &computation->steps.at[s], &env, s);
    if (status) b->error = tfcl_format(b->arena, "%s", status->message);
    tfcl_status_free(status);
  }
  b->origin = origin, b->depth--;
  for (int i = 0; i < computation->outputs.count && !b->error; i++)
    outputs[i] = *lookup(&env, computation->outputs.at[i].wire);
}

void tfcl_find_constants(tfcl_arena *arena, tfcl_computation *computation) {
  const tfcl_step *steps = computation->steps.at;
  for (int s = 0; s < computation->steps.count && computation->is_cluster; s++) {
    if (!tfcl_equal(steps[s].def->name, "GuaranteeConst")) continue;
    tfcl_wire wire = steps[s].inputs.at[0];
    while (wire.step >= 0 && tfcl_equal(steps[wire.step].def->name, "Identity"))
      wire = steps[wire.step].inputs.at[0];
    if (wire.step < 0) tfcl_ints_add(arena, &computation->guaranteed, wire.output);
  }
}

bool tfcl_is_folded(const tfcl_computation *computation, int input, const tfcl_tensor *argument) {
  return tfcl_ints_find(&computation->guaranteed, input) >= 0 &&
         tfcl_elements(&argument->shape) <= TFCL_SMALL;
}

tfcl_status tfcl_lower(tfcl_builder *b, const tfcl_computation *computation,
                       const tfcl_tensor *arguments, const int *aliases) {
  int count = computation->inputs.count;
  environment env = {aliases, TFCL_NEW(b->arena, tfcl_value, count),
                     TFCL_NEW(b->arena, tfcl_value *, computation->steps.count)};
  for (int i = 0; i < count; i++) {
    const tfcl_tensor *arg = &arguments[i];
    tfcl_input_kind kind = computation->inputs.at[i];
    env.inputs[i] = tfcl_add_param(b, arg->dtype, arg->shape, kind >= TFCL_HOST_INPUT);
    bool folded = tfcl_is_folded(computation, i, arg);
    if (kind == TFCL_CONST_INPUT) {
      b->known_params.at[i] = arg->data;
      folded = folded || (!computation->is_cluster && tfcl_elements(&arg->shape) <= TFCL_SMALL);
    }
    if (folded)
      env.inputs[i] = tfcl_constant(b, arg->dtype, arg->shape, arg->data);
    else if (kind == TFCL_DEVICE_INPUT)
      b->graph.params.at[i].constant = tfcl_ints_find(&computation->guaranteed, i) >= 0;
  }
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(b));
  for (int s = 0; s < computation->steps.count; s++)
    TFCL_RETURN_IF_ERROR(lower_step(b, &computation->steps.at[s], &env, s));
  for (int i = 0; i < computation->outputs.count; i++) {
    tfcl_output out = computation->outputs.at[i];
    tfcl_add_result(b, *lookup(&env, out.wire), out.on_host ? TFCL_TO_HOST : TFCL_TO_DEVICE, 0);
  }
  for (int i = 0; i < count; i++)
    if (computation->inputs.at[i] == TFCL_STATE_INPUT)
      tfcl_add_result(b, env.inputs[i], TFCL_TO_HOST, 0);
  for (int i = 0; i < count; i++)
    if (computation->inputs.at[i] == TFCL_VARIABLE_INPUT &&
        env.inputs[i] != b->graph.params.at[i].value)
      tfcl_add_result(b, env.inputs[i], TFCL_TO_PARAM, i);
  return TFCL_OK;
}
