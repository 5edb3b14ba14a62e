// computation.c: lowers a computation to a graph, whose variables are written once, at the end.
#include "ops/lib/computation.h"

#include "ir/interpret.h"
#include "ops/lib/formula.h"

void tfcl_inline(tfcl_builder *b, const tfcl_computation *computation, const tfcl_value *inputs,
                 tfcl_value *outputs) {
  int count = computation->inputs.count, *aliases = TFCL_NEW(b->arena, int, count);
  for (int i = 0; i < count; i++) aliases[i] = i;
  const char *origin = b->origin;
  tfcl_require(b, ++b->depth <= 8, "formulas are nested too deeply; does one use its own op?");
  tfcl_environment env = {computation->steps.at,
                          aliases,
                          {tfcl_arena_copy(b->arena, inputs, count * sizeof(tfcl_value)), count},
                          TFCL_NEW(b->arena, tfcl_value *, computation->steps.count)};
  tfcl_lower_steps(b, &env, 0, computation->steps.count);
  b->origin = origin, b->depth--;
  for (int i = 0; i < computation->outputs.count && !b->error; i++)
    outputs[i] = *tfcl_wire_value(&env, computation->outputs.at[i].wire);
}

bool tfcl_has_loop(const tfcl_computation *computation) {
  for (int s = 0; s < computation->steps.count; s++)
    if (computation->steps.at[s].kind == TFCL_LOOP_START) return true;
  return false;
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

void tfcl_find_input_types(tfcl_arena *arena, tfcl_computation *computation) {
  tfcl_op_type *types = TFCL_NEW(arena, tfcl_op_type, computation->inputs.count);
  computation->input_types = (tfcl_op_types){types, computation->inputs.count};
  for (int i = 0; i < computation->inputs.count; i++) types[i] = TFCL_UNSTATED_TYPE;
  for (int pass = 0; pass < 2; pass++)
    for (int s = 0; s < computation->steps.count; s++) {
      tfcl_step *step = &computation->steps.at[s];
      for (int k = 0; k < step->input_types.count; k++) {
        tfcl_wire wire = step->inputs.at[k];
        if (wire.step >= 0) continue;
        if (pass)
          step->input_types.at[k] = types[wire.output];
        else if (step->input_types.at[k] != TFCL_UNSTATED_TYPE)
          types[wire.output] = step->input_types.at[k];
      }
    }
}

bool tfcl_is_folded(const tfcl_computation *computation, int input, const tfcl_tensor *argument) {
  return tfcl_ints_find(&computation->guaranteed, input) >= 0 &&
         tfcl_elements(&argument->shape) <= TFCL_SMALL;
}

tfcl_status tfcl_lower(tfcl_builder *b, const tfcl_computation *computation,
                       const tfcl_tensor *arguments, const int *aliases) {
  int count = computation->inputs.count;
  tfcl_environment env = {computation->steps.at,
                          aliases,
                          {TFCL_NEW(b->arena, tfcl_value, count), count},
                          TFCL_NEW(b->arena, tfcl_value *, computation->steps.count)};
  b->eager = !computation->is_cluster;
  for (int i = 0; i < count; i++) {
    const tfcl_tensor *arg = &arguments[i];
    tfcl_input_kind kind = computation->inputs.at[i];
    env.inputs.at[i] = tfcl_add_param(b, arg->dtype, arg->shape, kind >= TFCL_HOST_INPUT);
    bool folded = tfcl_is_folded(computation, i, arg);
    if (kind == TFCL_CONST_INPUT) {
      b->known_params.at[i] = arg->data;
      folded = folded || (!computation->is_cluster && tfcl_elements(&arg->shape) <= TFCL_SMALL);
    }
    if (folded)
      env.inputs.at[i] = tfcl_constant(b, arg->dtype, arg->shape, arg->data);
    else if (kind == TFCL_DEVICE_INPUT && tfcl_ints_find(&computation->guaranteed, i) >= 0)
      b->graph.params.at[i].constant = TFCL_GUARANTEED;
  }
  tfcl_lower_steps(b, &env, 0, computation->steps.count);
  TFCL_RETURN_IF_ERROR(tfcl_builder_status(b));
  for (int i = 0; i < computation->outputs.count; i++) {
    tfcl_output out = computation->outputs.at[i];
    tfcl_add_result(b, *tfcl_wire_value(&env, out.wire),
                    out.on_host ? TFCL_TO_HOST : TFCL_TO_DEVICE, 0);
  }
  for (int i = 0; i < count; i++)
    if (computation->inputs.at[i] == TFCL_STATE_INPUT)
      tfcl_add_result(b, env.inputs.at[i], TFCL_TO_HOST, 0);
  // A change of a variable must not cost the packing of the guaranteed constants again.
  bool keeps_folded = computation->is_cluster && !computation->guaranteed.count;
  for (int i = 0; i < count; i++) {
    if (computation->inputs.at[i] != TFCL_VARIABLE_INPUT) continue;
    if (env.inputs.at[i] != b->graph.params.at[i].value)
      tfcl_add_result(b, env.inputs.at[i], TFCL_TO_PARAM, i);
    else if (keeps_folded)
      b->graph.params.at[i].constant = TFCL_READ_ONLY_VARIABLE;
  }
  return TFCL_OK;
}
