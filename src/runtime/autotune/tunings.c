// tunings.c: reads tunings of both formats, and writes format 2: see docs/formats.md.
#include "runtime/autotune/tunings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/gpu/tile_config.h"
#include "runtime/conformance/conformance.h"

static tfcl_arena kept;  // Devices live as long as the process.
static TFCL_LIST(tfcl_tuning) lists[TFCL_MAX_DEVICES];

void tfcl_set_tuning(tfcl_device *device, tfcl_tuning tuning) {
  int count = lists[device->number].count, i = 0;
  while (i < count && !tfcl_equal(lists[device->number].at[i].name, tuning.name)) i++;
  if (i == count) TFCL_PUSH(&kept, lists[device->number], tuning);
  lists[device->number].at[i] = tuning;
  tfcl_target *target = &device->target;
  target->tunings = lists[device->number].at, target->tuning_count = lists[device->number].count;
  target->tunings_fingerprint =
      tfcl_fingerprint_of(target->tunings, target->tuning_count * sizeof tuning);
}

const char *tfcl_config_text(tfcl_arena *arena, tfcl_gpu_tile_config config, uint32_t params) {
  tfcl_strbuf text = {.arena = arena};
  for (int p = 0; p < TFCL_TILE_PARAM_COUNT; p++)
    if (tfcl_has_bit(params, p))
      tfcl_appendf(&text, "%s%s=%d", text.length ? " " : "", tfcl_tile_param_names[p],
                   config.params[p]);
  return tfcl_string(&text);
}

// A parameter that this release does not know is ignored.
static tfcl_tuning parse_tuning(tfcl_stored_config stored) {
  tfcl_tuning tuning = {""};
  (void)snprintf(tuning.name, sizeof tuning.name, "%s", stored.name);
  for (char name[32], value[32]; tfcl_next_field(&stored.params, "=", name, sizeof name) &&
                                 tfcl_next_field(&stored.params, " ", value, sizeof value);)
    for (int p = 0; p < TFCL_TILE_PARAM_COUNT; p++)
      if (tfcl_equal(name, tfcl_tile_param_names[p]))
        tuning.config.params[p] = (uint8_t)tfcl_clamp(strtol(value, NULL, 10), 0, UINT8_MAX);
  return tuning;
}

// Format 1 has a number per kind, with parameter p in byte p. A reduction had no vectors then.
static void load_format_1(tfcl_device *device, tfcl_kernel_kind kind) {
  char key[] = "tiling 1 of kind ?";
  key[sizeof key - 2] = (char)('0' + kind);
  int64_t bytes =
      tfcl_disk_find_tuning(&device->compiler, tfcl_fingerprint_of(key, sizeof key - 1));
  if (bytes < 0) return;
  tfcl_tuning tuning = {""};
  (void)snprintf(tuning.name, sizeof tuning.name, "%s", tfcl_kind_names[kind]);
  for (int p = 0; p <= TFCL_WAVES; p++) tuning.config.params[p] = (uint8_t)(bytes >> 8 * p);
  if (kind == TFCL_REDUCTION) tuning.config.params[TFCL_VECTOR] = 0;
  tfcl_set_tuning(device, tuning);
}

static tfcl_status load_tunings(tfcl_arena *scratch, tfcl_device *device) {
  for (tfcl_kernel_kind kind = 0; kind < TFCL_KIND_COUNT; kind++) load_format_1(device, kind);
  tfcl_stored_configs stored = tfcl_disk_find_configs(scratch, &device->compiler);
  for (int i = 0; i < stored.count; i++) tfcl_set_tuning(device, parse_tuning(stored.at[i]));
  return TFCL_OK;
}

const char *tfcl_list_tuned_devices(tfcl_device **devices, int *count) {
  const char *problem = tfcl_list_devices(tfcl_check_once, devices, count);
  for (tfcl_device *device = *devices; device < *devices + *count; device++)
    if (!tfcl_on_cpu(&device->target) && !device->target.tuning_count)
      tfcl_status_free(TFCL_WITH_ARENA(load_tunings, device));
  return problem;
}

// The disk cache only warns when a write fails, but here that would waste the search.
tfcl_status tfcl_store_tuning(tfcl_arena *scratch, const tfcl_device *device, tfcl_tuning tuning) {
  if (tfcl_disk_add_config(
          &device->compiler,
          (tfcl_stored_config){tuning.name, tfcl_config_text(scratch, tuning.config, ~0U)}))
    return TFCL_OK;
  return tfcl_error(TFCL_FAILED_PRECONDITION,
                    "the results cannot be stored: the disk cache is off or cannot be written");
}
