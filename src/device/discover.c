// discover.c: puts the drivers' devices in order, and chooses among them.
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "device/driver.h"
#include "device/listing.h"

enum { LANGUAGE = 12 };  // Kernels are in OpenCL C 1.2.

static struct {
  pthread_mutex_t lock;
  atomic_bool done;
  tfcl_installed_driver installed[TFCL_MAX_DRIVERS];
  tfcl_device all[TFCL_MAX_DEVICES], chosen[TFCL_MAX_DEVICES];
  struct tfcl_driver drivers[TFCL_MAX_DEVICES];
  int installed_count, count, chosen_count;
  tfcl_device_check *check;
  tfcl_status failure;
} found = {.lock = PTHREAD_MUTEX_INITIALIZER};

// A card's maker has a faster driver for it than Mesa has.
static int rank_of(const tfcl_device *device) { return 2 * (int)device->kind + device->is_mesa; }

static void sort_by_rank(void) {
  for (int i = 1; i < found.count; i++) {
    tfcl_device moved = found.all[i];
    int to = i;
    for (; to && rank_of(&found.all[to - 1]) > rank_of(&moved); to--)
      found.all[to] = found.all[to - 1];
    found.all[to] = moved;
  }
}

static void apply_settings(tfcl_device *device) {
  const tfcl_settings *settings = tfcl_get_settings();
  if (settings->schedule != TFCL_SCHEDULE_AUTO) device->target.schedule = settings->schedule;
  device->target.use_winograd = settings->winograd;
  if (settings->memory_limit)
    device->memory = tfcl_min_i64(settings->memory_limit, device->memory);
  else if (device->kind != TFCL_DISCRETE_GPU)
    device->memory = device->memory / 4 * 3;  // Memory that is shared must leave room for the host.
}

static tfcl_device *add_chosen(tfcl_device *device) {
  device->number = found.chosen_count++;
  device->driver = &found.drivers[device->number];
  device->driver->is_cpu = device->kind == TFCL_CPU_DEVICE;
  pthread_mutex_init(&device->driver->queue_lock, NULL);
  found.chosen[device->number] = *device;
  return &found.chosen[device->number];
}

static bool is_same_hardware(const tfcl_device *a, const tfcl_device *b) {
  if (tfcl_equal(a->platform, b->platform) && tfcl_equal(a->origin.driver, b->origin.driver))
    return false;
  return a->is_gpu ? a->origin.address && a->origin.address == b->origin.address
                   : a->kind == TFCL_CPU_DEVICE && b->kind == TFCL_CPU_DEVICE;
}

// Chooses the device if it is fit, unless one chosen from number `first` on is the same hardware.
static void consider(tfcl_device *device, int first) {
  if (device->number >= 0 || device->rejected) return;
  for (int i = first; i < found.chosen_count; i++)
    if (is_same_hardware(device, &found.chosen[i])) return;
  if (device->language < LANGUAGE)
    device->rejected =
        tfcl_error(TFCL_UNIMPLEMENTED, "it has only OpenCL C %d.%d, and tfcl needs 1.2",
                   device->language / 10, device->language % 10);
  else if (found.check)
    device->rejected = found.check(device);
  device->rejected =
      tfcl_status_note(device->rejected, "%s under %s is not used", device->name, device->platform);
  if (!device->rejected) add_chosen(device);
}

// The PCI vendor that the word names, if there is a GPU of theirs; or else 0.
static int64_t maker_of_a_gpu(const char *wanted) {
  int64_t id = !strcasecmp(wanted, "amd")      ? TFCL_AMD
               : !strcasecmp(wanted, "intel")  ? TFCL_INTEL
               : !strcasecmp(wanted, "nvidia") ? TFCL_NVIDIA
                                               : 0;
  for (int i = 0; i < found.count; i++)
    if (found.all[i].is_gpu && found.all[i].vendor_id == id) return id;
  return 0;
}

static bool matches(int index, const char *wanted) {
  const tfcl_device *device = &found.all[index];
  char *end;
  long number = strtol(wanted, &end, 10);
  if (!*end && number < found.count) return number == index;  // A larger one is a model's number.
  if (!*end && end - wanted < 3) return false;
  if (!strcasecmp(wanted, "cpu")) return device->kind == TFCL_CPU_DEVICE;
  if (!strcasecmp(wanted, "gpu")) return device->is_gpu;
  if (maker_of_a_gpu(wanted)) return device->is_gpu && device->vendor_id == maker_of_a_gpu(wanted);
  return strcasestr(device->name, wanted) || strcasestr(device->vendor, wanted) ||
         strcasestr(device->board, wanted) || strcasestr(device->platform, wanted);
}

static tfcl_status no_match(tfcl_arena *scratch, void *wanted) {
  tfcl_strbuf list = {.arena = scratch};
  for (int i = 0; i < found.count; i++)
    tfcl_appendf(&list, "%s%d: %s", i ? ", " : "", i, found.all[i].name);
  return tfcl_error(TFCL_NOT_FOUND,
                    "\"%s\" in TFCL_DEVICES matches none of the OpenCL devices (%s)",
                    (const char *)wanted, list.data);
}

static tfcl_status choose_devices(void) {
  const char *listed = tfcl_get_settings()->devices;
  bool asked = false;
  for (size_t length; *listed; listed += length + (listed[length] == ',')) {
    char wanted[sizeof found.all->name];
    length = strcspn(listed, ",");
    tfcl_trim_setting(listed, length, wanted, sizeof wanted);
    bool matched = !*wanted;
    for (int i = 0, first = found.chosen_count; i < found.count && *wanted; i++)
      if (matches(i, wanted)) consider(&found.all[i], first), asked = matched = true;
    if (!matched) return tfcl_with_arena(no_match, wanted);
  }
  // Every GPU, or failing that the devices of the next kind.
  for (int i = 0; i < found.count && !asked; i++)
    if (!found.chosen_count || found.all[i].is_gpu || found.all[i].kind == found.chosen[0].kind)
      consider(&found.all[i], 0);
  return TFCL_OK;
}

static tfcl_status explain_absence(void) {
  const char *cause = "no OpenCL driver is installed";
  for (int i = 0; i < found.installed_count; i++)
    if (!*found.installed[i].problem) cause = "no OpenCL driver offers a device";
  char node[PATH_MAX];
  if (tfcl_find_inaccessible("/dev/dri/renderD*", node))
    return tfcl_error(TFCL_NOT_FOUND,
                      "%s, and this user may not open %s; join that file's group, and log in again",
                      cause, node);
  return tfcl_error(TFCL_NOT_FOUND, "%s; install your GPU's OpenCL driver, or pocl-opencl-icd",
                    cause);
}

// Each trouble costs one line. With no device left, one of them is the caller's to print.
static void tell(tfcl_status trouble) {
  if (!found.chosen_count && !found.failure) {
    found.failure = trouble;
    return;
  }
  tfcl_warn("%s.", trouble->message);
  tfcl_status_free(trouble);
}

static void tell_troubles(void) {
  for (int i = 0; i < found.installed_count; i++)
    if (found.installed[i].is_broken)
      tell(tfcl_error(TFCL_INTERNAL, "the OpenCL driver in %s %s, and is left out",
                      found.installed[i].source, found.installed[i].problem));
  for (int i = 0; i < found.count; i++) {
    const tfcl_device *device = &found.all[i];
    // Mesa installs Clover beside rusticl, and it lists the same cards with no address to tell by.
    bool replaced = device->language < LANGUAGE && found.chosen_count && found.chosen[0].is_gpu;
    if (device->rejected && !replaced)
      tell(tfcl_error(device->rejected->code, "%s", device->rejected->message));
  }
  if (!found.chosen_count && !found.failure) found.failure = explain_absence();
}

static void discover(void) {
  // PoCL compiles each kernel for its binary, and without this once more at its first launch.
  tfcl_set_default_variable("POCL_WORK_GROUP_SPECIALIZATION", "0");
  tfcl_keep_selectors();
  found.installed_count = tfcl_find_drivers(found.installed);
  found.count = tfcl_list_in_workers(found.installed, found.installed_count, found.all);
  sort_by_rank();
  for (int i = 0; i < found.count; i++) apply_settings(&found.all[i]);
  if (found.count) found.failure = choose_devices();
  tell_troubles();
}

const char *tfcl_list_checked_devices(tfcl_device_check *check, tfcl_device **devices, int *count) {
  if (!found.done) {
    pthread_mutex_lock(&found.lock);
    found.check = check;
    if (!found.done) discover();
    found.done = true;
    pthread_mutex_unlock(&found.lock);
  }
  *devices = found.chosen;
  *count = found.failure ? 0 : found.chosen_count;
  return found.failure ? found.failure->message : NULL;
}

const char *tfcl_list_devices(tfcl_device **devices, int *count) {
  return tfcl_list_checked_devices(NULL, devices, count);
}

tfcl_device *tfcl_adopt_device(tfcl_device *described) {
  found.done = true;
  for (int i = 0; i < found.chosen_count; i++)
    if (tfcl_same_fingerprint(found.chosen[i].compiler.fingerprint,
                              described->compiler.fingerprint))
      return &found.chosen[i];
  return add_chosen(described);
}

const tfcl_device *tfcl_found_device(int index) {
  return index < found.count ? &found.all[index] : NULL;
}

const tfcl_installed_driver *tfcl_found_driver(int index) {
  return index < found.installed_count ? &found.installed[index] : NULL;
}
