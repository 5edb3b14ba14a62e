// discover.c: ranks the drivers' devices, and selects among them.
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "device/driver.h"
#include "device/listing.h"

enum { MIN_OPENCL_C = 12 };  // Kernels are in OpenCL C 1.2.

static struct {
  tfcl_mutex lock;
  atomic_bool done;
  tfcl_installed_driver installed[TFCL_MAX_DRIVERS];
  tfcl_device all[TFCL_MAX_DEVICES], selected[TFCL_MAX_DEVICES];
  struct tfcl_driver drivers[TFCL_MAX_DEVICES];
  int installed_count, count, selected_count;
  tfcl_device_check *check;
  tfcl_status failure;
} state;

// A GPU vendor's own driver is faster than Mesa's, or than Microsoft's layer over Direct3D.
static int rank_of(const tfcl_device *device) {
  return 2 * (int)device->kind + (device->is_mesa || device->is_direct3d);
}

static void sort_by_rank(void) {
  for (int i = 1; i < state.count; i++) {
    tfcl_device moved = state.all[i];
    int to = i;
    for (; to && rank_of(&state.all[to - 1]) > rank_of(&moved); to--)
      state.all[to] = state.all[to - 1];
    state.all[to] = moved;
  }
}

static void apply_settings(tfcl_device *device) {
  const tfcl_settings *settings = tfcl_get_settings();
  if (settings->schedule != TFCL_SCHEDULE_AUTO) device->target.schedule = settings->schedule;
  device->target.use_winograd = settings->winograd;
  if (!settings->tf32) device->target.paths &= ~(1U << TFCL_TF32_UNIT);
  if (settings->portable) device->target.paths = 0;
  if (settings->memory_limit)
    device->memory = tfcl_min_i64(settings->memory_limit, device->memory);
  else if (device->kind != TFCL_DISCRETE_GPU)
    device->memory = device->memory / 4 * 3;  // Leave some shared memory to the host.
}

static tfcl_device *add_selected(tfcl_device *device) {
  device->number = state.selected_count++;
  device->driver = &state.drivers[device->number];
  device->driver->is_cpu = device->kind == TFCL_CPU_DEVICE;
  state.selected[device->number] = *device;
  return &state.selected[device->number];
}

// The layer over Direct3D gives no PCI address.
static bool is_same_hardware(const tfcl_device *a, const tfcl_device *b) {
  if (tfcl_equal(a->platform, b->platform) && tfcl_equal(a->origin.driver, b->origin.driver))
    return false;
  if (a->is_gpu && b->is_gpu && a->is_direct3d != b->is_direct3d)
    return a->vendor_id == b->vendor_id;
  return a->is_gpu ? a->origin.address && a->origin.address == b->origin.address
                   : a->kind == TFCL_CPU_DEVICE && b->kind == TFCL_CPU_DEVICE;
}

// Selects the device if it is usable, and not the same hardware as any of `selected[first...]`.
static void try_select(tfcl_device *device, int first) {
  if (device->number >= 0 || device->rejected) return;
  for (int i = first; i < state.selected_count; i++)
    if (is_same_hardware(device, &state.selected[i])) return;
  if (device->language < MIN_OPENCL_C)
    device->rejected =
        tfcl_error(TFCL_UNIMPLEMENTED, "it has only OpenCL C %d.%d, and tfcl needs 1.2",
                   device->language / 10, device->language % 10);
  else if (device->compiles_only)
    tfcl_warn("%s in %s runs no kernels, so no result means anything.", device->name,
              device->origin.driver);
  else if (state.check)
    device->rejected = state.check(device);
  device->rejected =
      tfcl_status_note(device->rejected, "%s under %s is not used", device->name, device->platform);
  if (!device->rejected) add_selected(device);
}

// The PCI ID of the vendor that `selector` names, if one of their GPUs is present; otherwise 0.
static int64_t gpu_vendor_id(const char *selector) {
  int64_t id = tfcl_equal(selector, "amd")      ? TFCL_AMD
               : tfcl_equal(selector, "intel")  ? TFCL_INTEL
               : tfcl_equal(selector, "nvidia") ? TFCL_NVIDIA
                                                : 0;
  for (int i = 0; i < state.count; i++)
    if (state.all[i].is_gpu && state.all[i].vendor_id == id) return id;
  return 0;
}

// The settings give selectors in lower case.
static bool mentions(const char *text, const char *selector) {
  char lower[sizeof state.all->name];
  (void)snprintf(lower, sizeof lower, "%s", text);
  tfcl_to_lower(lower);
  return strstr(lower, selector);
}

static bool matches(int index, const char *selector) {
  const tfcl_device *device = &state.all[index];
  char *end;
  long number = strtol(selector, &end, 10);
  if (!*end && number < state.count) return number == index;  // Larger ones are model numbers.
  if (!*end && end - selector < 3) return false;
  if (tfcl_equal(selector, "cpu")) return device->kind == TFCL_CPU_DEVICE;
  if (tfcl_equal(selector, "gpu")) return device->is_gpu;
  int64_t vendor_id = gpu_vendor_id(selector);
  if (vendor_id) return device->is_gpu && device->vendor_id == vendor_id;
  return mentions(device->name, selector) || mentions(device->vendor, selector) ||
         mentions(device->board, selector) || mentions(device->platform, selector);
}

static tfcl_status no_match_error(tfcl_arena *scratch, const char *selector) {
  tfcl_strbuf list = {.arena = scratch};
  for (int i = 0; i < state.count; i++)
    tfcl_appendf(&list, "%s%d: %s", i ? ", " : "", i, state.all[i].name);
  return tfcl_error(TFCL_NOT_FOUND,
                    "\"%s\" in TFCL_DEVICES matches none of the OpenCL devices (%s)", selector,
                    list.data);
}

static tfcl_status select_devices(void) {
  const char *setting = tfcl_get_settings()->devices;
  bool any_matched = false;
  for (char selector[sizeof state.all->name];
       tfcl_next_field(&setting, ",", selector, sizeof selector);) {
    bool matched = !*selector;
    for (int i = 0, first = state.selected_count; i < state.count && *selector; i++)
      if (matches(i, selector)) try_select(&state.all[i], first), any_matched = matched = true;
    if (!matched) return TFCL_WITH_ARENA(no_match_error, selector);
  }
  // By default, select every GPU, or if there is none the devices of the next kind.
  for (int i = 0; i < state.count && !any_matched; i++)
    if (!state.selected_count || state.all[i].is_gpu || state.all[i].kind == state.selected[0].kind)
      try_select(&state.all[i], 0);
  return TFCL_OK;
}

static tfcl_status no_device_error(void) {
  const char *cause = "no OpenCL driver is installed";
  for (int i = 0; i < state.installed_count; i++)
    if (!*state.installed[i].problem) cause = "no OpenCL driver offers a device";
  return tfcl_no_device_error(cause);
}

// Warns about a problem. If no device is selected, the first is kept for the caller to print.
static void report_problem(tfcl_status problem) {
  if (!state.selected_count && !state.failure) {
    state.failure = problem;
    return;
  }
  tfcl_warn("%s.", problem->message);
  tfcl_status_free(problem);
}

static void report_problems(void) {
  for (int i = 0; i < state.installed_count; i++)
    if (state.installed[i].is_broken)
      report_problem(tfcl_error(TFCL_INTERNAL, "the OpenCL driver in %s %s, and is skipped",
                                state.installed[i].source, state.installed[i].problem));
  for (int i = 0; i < state.count; i++) {
    const tfcl_device *device = &state.all[i];
    // Mesa installs Clover beside rusticl. It lists the same GPUs, with no PCI address to match.
    bool superseded =
        device->language < MIN_OPENCL_C && state.selected_count && state.selected[0].is_gpu;
    if (device->rejected && !superseded)
      report_problem(tfcl_error(device->rejected->code, "%s", device->rejected->message));
  }
  if (!state.selected_count && !state.failure) state.failure = no_device_error();
}

// A library that is no ICD takes the place of the ICD loader, as it would in any other program.
static void prefer_direct_library(void) {
  int count = 0;
  for (int i = 0; i < state.count; i++)
    if (state.all[i].origin.is_direct) state.all[count++] = state.all[i];
  if (count) state.count = count;
}

static void discover(void) {
  // Without this, PoCL compiles each kernel again at its first launch.
  char *specializes = tfcl_get_env("POCL_WORK_GROUP_SPECIALIZATION");
  if (!specializes) tfcl_set_env("POCL_WORK_GROUP_SPECIALIZATION", "0");
  free(specializes);
  tfcl_save_selector_vars();
  state.installed_count = tfcl_find_drivers(state.installed);
  state.count = tfcl_list_in_workers(state.installed, state.installed_count, state.all);
  prefer_direct_library();
  sort_by_rank();
  for (int i = 0; i < state.count; i++) {
    state.all[i].found_index = i;
    apply_settings(&state.all[i]);
  }
  if (state.count) state.failure = select_devices();
  report_problems();
}

int tfcl_device_count(void) { return state.failure ? 0 : state.selected_count; }

const char *tfcl_list_devices(tfcl_device_check *check, tfcl_device **devices, int *count) {
  if (!state.done) {
    tfcl_lock(&state.lock);
    state.check = check;
    if (!state.done) discover();
    state.done = true;
    tfcl_unlock(&state.lock);
  }
  *devices = state.selected;
  *count = tfcl_device_count();
  return state.failure ? state.failure->message : NULL;
}

tfcl_device *tfcl_device_with_float64(void) {
  for (int i = 0; i < tfcl_device_count(); i++)
    if (state.selected[i].has_float64) return &state.selected[i];
  return NULL;
}

tfcl_device *tfcl_adopt_device(tfcl_device *described) {
  state.done = true;
  described->path_fault = NULL, described->on_compile = NULL, described->target.tuning_count = 0;
  for (int i = 0; i < state.selected_count; i++)
    if (tfcl_same_fingerprint(state.selected[i].compiler.fingerprint,
                              described->compiler.fingerprint))
      return &state.selected[i];
  return add_selected(described);
}

const tfcl_device *tfcl_found_device(int index) {
  return index < state.count ? &state.all[index] : NULL;
}

const tfcl_installed_driver *tfcl_found_driver(int index) {
  return index < state.installed_count ? &state.installed[index] : NULL;
}
