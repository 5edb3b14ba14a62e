// pair_kernel.c: passes each part of a pair to a block kernel as an operand of its own.
#include "ops/lib/pair_kernel.h"

tfcl_pair_kernel tfcl_begin_pair_kernel(tfcl_builder *b, const char *name) {
  return (tfcl_pair_kernel){b, tfcl_new_builder(b->arena), name};
}

tfcl_value tfcl_kernel_input(tfcl_pair_kernel *k, tfcl_value x) {
  for (int i = 0; i < k->inputs.count; i++)
    if (k->inputs.at[i] == x) return k->body.graph.params.at[i].value;
  TFCL_PUSH(k->body.arena, k->inputs, x);
  return tfcl_add_param(&k->body, x->dtype, x->shape, false);
}

tfcl_complex tfcl_pair_input(tfcl_pair_kernel *k, tfcl_complex z) {
  tfcl_value re = tfcl_kernel_input(k, z.re);
  return (tfcl_complex){re, z.im ? tfcl_kernel_input(k, z.im) : NULL};
}

tfcl_value tfcl_scalar_input(tfcl_pair_kernel *k, tfcl_value x) {
  tfcl_value zero = tfcl_integer(&k->body, TFCL_I32, 0);
  if (!x) return zero;
  if (x->dtype == TFCL_I32 && tfcl_is_splat(x) && x->constant.splat.i >= 0)
    return tfcl_run_time_size(&k->body, x->constant.splat.i);
  return tfcl_load_tile(&k->body, tfcl_kernel_input(k, tfcl_flatten(k->outer, x)), &zero);
}

void tfcl_pair_result(tfcl_pair_kernel *k, tfcl_complex tile, tfcl_complex *output) {
  tfcl_add_result(&k->body, tile.re, TFCL_TO_DEVICE, 0);
  if (tile.im) tfcl_add_result(&k->body, tile.im, TFCL_TO_DEVICE, 0);
  *output = tile;  // Says which parts there are.
  TFCL_PUSH(k->body.arena, k->outputs, output);
}

void tfcl_end_pair_kernel(tfcl_pair_kernel *k, tfcl_shape extents, tfcl_shape steps) {
  tfcl_builder *b = k->outer;
  tfcl_custom *custom = TFCL_NEW(b->arena, tfcl_custom, 1);
  tfcl_value parts[TFCL_MAX_OUTPUTS] = {0};
  custom->name = k->name, custom->is_built_in = true;
  if (!k->body.error) tfcl_add_program(custom, &k->body, &extents, &steps);
  if (tfcl_record_status(b, tfcl_builder_status(&k->body)))
    tfcl_add_block_kernel(b, custom, k->inputs, parts);
  for (int i = 0, next = 0; i < k->outputs.count; i++) {
    tfcl_complex *output = k->outputs.at[i];
    output->re = b->error ? tfcl_number(b, output->re, 0) : parts[next++];
    if (output->im) output->im = b->error ? output->re : parts[next++];
  }
}

tfcl_value tfcl_own_indices(tfcl_builder *body, int64_t axis, int64_t count) {
  return tfcl_index_tile(body, tfcl_scaled(body, tfcl_program_id(body, axis), (double)count),
                         count);
}
