// custom.c: the buffers and fingerprints of users' kernels.
#include "ir/custom.h"

#include "base/key.h"

tfcl_shape tfcl_custom_buffer_shape(const tfcl_custom *custom, int output) {
  const tfcl_shape *first = &tfcl_outputs_of(custom)->at[output].shape;
  int64_t size = 1;
  for (int c = 0; c < custom->configurations.count; c++)
    size =
        tfcl_max_i64(size, tfcl_elements(&custom->configurations.at[c].outputs.at[output].shape));
  if (!custom->margin && size == tfcl_elements(first)) return *first;
  return TFCL_SHAPE(tfcl_min_i64(size, INT64_MAX / 2) + 2 * custom->margin);
}

static void add_declarations(tfcl_strbuf *key, const tfcl_declarations *list, bool with_shapes) {
  tfcl_key_number(key, list->count);
  for (int i = 0; i < list->count; i++) {
    const tfcl_declaration *d = &list->at[i];
    tfcl_key_string(key, d->type);
    tfcl_key_string(key, d->name);
    tfcl_key_bytes(key, (int64_t[]){d->dtype, d->zeroed, d->value.integer}, 3 * sizeof(int64_t));
    tfcl_key_bytes(key, &d->value.real, sizeof(double));
    tfcl_key_bytes(key, d->value.integers, d->value.count * sizeof(int64_t));
    tfcl_key_bytes(key, d->value.reals, d->value.count * sizeof(double));
    if (with_shapes) tfcl_key_bytes(key, d->shape.dims, d->shape.rank * sizeof(int64_t));
  }
}

tfcl_fingerprint tfcl_custom_fingerprint(tfcl_arena *scratch, const tfcl_custom *custom,
                                         bool for_tuning) {
  tfcl_strbuf key = {.arena = scratch};
  tfcl_key_string(&key, custom->header);
  tfcl_key_string(&key, custom->body);
  add_declarations(&key, &custom->inputs, !for_tuning);
  for (int i = 0; i < custom->inputs.count; i++)
    for (int d = 0; d < custom->inputs.at[i].shape.rank; d++)
      tfcl_key_number(&key, 64 - __builtin_clzll(custom->inputs.at[i].shape.dims[d] | 1));
  for (int c = 0; c < custom->configurations.count; c++) {
    const tfcl_configuration *configuration = &custom->configurations.at[c];
    add_declarations(&key, &configuration->attributes, false);
    add_declarations(&key, &configuration->outputs, !for_tuning);
    if (!for_tuning) tfcl_key_bytes(&key, &configuration->grid, sizeof(tfcl_grid));
  }
  return tfcl_key_fingerprint(&key);
}
