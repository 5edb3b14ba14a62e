// settings.c: the table of environment settings and their parsers.
#include "base/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "base/threads.h"

static tfcl_settings settings = {
    .cache_size = 1 << 30, .winograd = true, .host_kernels = true, .progress = true};

static bool parse_flag(const char *value, bool *flag) {
  bool on = tfcl_is_one_of(value, "1 true yes on"), off = tfcl_is_one_of(value, "0 false no off");
  if (on || off) *flag = on;
  return on || off;
}

static bool parse_device_type(const char *value) {
  if (tfcl_equal(value, "gpu")) settings.naming = TFCL_NAMED_GPU;
  if (tfcl_equal(value, "ocl")) settings.naming = TFCL_NAMED_OCL;
  return settings.naming != TFCL_NAMED_BY_KIND;
}

static bool parse_schedule(const char *value) {
  if (tfcl_equal(value, "cpu")) settings.schedule = TFCL_SCHEDULE_CPU;
  if (tfcl_equal(value, "gpu")) settings.schedule = TFCL_SCHEDULE_GPU;
  return settings.schedule != TFCL_SCHEDULE_AUTO;
}

static bool parse_debug(const char *value) {
  if (!tfcl_is_one_of(value, "0 1 2 3")) return false;
  settings.debug = value[0] - '0';
  return true;
}

// Returns bytes, or -1 if the value is not a size. Every unit is a power of 1024.
static int64_t parse_size(const char *value) {
  static const char *const units[] = {"b", "k ki kb kib", "m mi mb mib", "g gi gb gib",
                                      "t ti tb tib"};
  char *unit;
  double number = tfcl_parse_real(value, &unit);
  if (unit == value || !(number >= 0)) return -1;
  unit += strspn(unit, " ");
  for (size_t i = 0; i < TFCL_COUNT(units); i++) {
    double bytes = number * (double)(INT64_C(1) << 10 * i);
    if (bytes < 0x1p63 && tfcl_is_one_of(*unit ? unit : "b", units[i])) return (int64_t)bytes;
  }
  return -1;
}

static bool parse_memory_limit(const char *value) {
  settings.memory_limit = tfcl_max_i64(parse_size(value), 0);
  return settings.memory_limit > 0;
}

static bool parse_cache_size(const char *value) {
  int64_t size = parse_size(value);
  if (size >= 0) settings.cache_size = size;
  return size >= 0;
}

// The path is made absolute, since the working directory may change.
static bool parse_cache_dir(const char *value) {
  enum { FILE_NAME_ROOM = 256 };
  char path[TFCL_MAX_PATH];
  if (!tfcl_absolute_path(value, path) || strlen(path) + FILE_NAME_ROOM >= sizeof path)
    return false;
  memcpy(settings.cache_dir, path, strlen(path) + 1);
  return true;
}

static const struct {
  const char *name;
  bool (*parse)(const char *value);
  const char *expected;
  bool case_sensitive;
  bool *flag;  // For a boolean setting, instead of `parse`.
  char *text;  // Likewise for one that is kept as it is, in TFCL_MAX_PATH bytes.
} table[] = {
    {"TFCL_DISABLE", .expected = "0 or 1", .flag = &settings.disable},
    {"TFCL_DEVICES", .text = settings.devices},
    {"TFCL_SCHEDULE", parse_schedule, "cpu or gpu"},
    {"TFCL_DEBUG", parse_debug, "0, 1, 2 or 3"},
    {"TFCL_MEMORY_LIMIT", parse_memory_limit, "a size such as 512M or 1.5G"},
    {"TFCL_DEVICE_TYPE", parse_device_type, "GPU or OCL"},
    {"TFCL_CACHE_DIR", parse_cache_dir, "the path of a folder", true},
    {"TFCL_CACHE_SIZE", parse_cache_size, "a size such as 512M or 1.5G, or 0"},
    {"TFCL_KERNEL_PATH", .case_sensitive = true, .text = settings.kernel_path},
    {"TFCL_GRAPH_KERNELS", .expected = "0 or 1", .flag = &settings.graph_kernels},
    {"TFCL_WINOGRAD", .expected = "0 or 1", .flag = &settings.winograd},
    {"TFCL_TF32", .expected = "0 or 1", .flag = &settings.tf32},
    {"TFCL_PORTABLE", .expected = "0 or 1", .flag = &settings.portable},
    {"TFCL_HOST_KERNELS", .expected = "0 or 1", .flag = &settings.host_kernels},
    {"TFCL_PROGRESS", .expected = "0 or 1", .flag = &settings.progress},
};

static void warn_if_unknown(const char *entry) {
  if (!tfcl_starts_with(entry, "TFCL_")) return;
  char names[512] = "", name[64] = "";
  for (size_t i = 0, used = 0; i < TFCL_COUNT(table); i++)
    used += snprintf(names + used, sizeof names - used, " %s", table[i].name);
  tfcl_next_field(&entry, "=", name, sizeof name);
  if (!tfcl_is_one_of(name, names)) tfcl_warn("ignoring %s: the settings are%s", name, names);
}

static void read_setting(size_t i, const char *raw) {
  char value[TFCL_MAX_PATH];
  if (!tfcl_next_field(&(const char *){raw}, "", value, sizeof value)) return;
  if (!table[i].case_sensitive) tfcl_to_lower(value);
  if (table[i].text)
    memcpy(table[i].text, value, strlen(value) + 1);
  else if (*value && !(table[i].flag ? parse_flag(value, table[i].flag) : table[i].parse(value)))
    tfcl_warn("ignoring %s=%s: expected %s", table[i].name, raw, table[i].expected);
}

static void read_settings(void) {
  char parent[TFCL_MAX_PATH], dir[2 * TFCL_MAX_PATH];
  if (tfcl_user_cache_dir(parent) &&
      snprintf(dir, sizeof dir, "%s" TFCL_DIR_SEPARATOR "tfcl", parent) > 0)
    parse_cache_dir(dir);
  for (size_t i = 0; i < TFCL_COUNT(table) && !settings.disable; i++) {
    char *raw = tfcl_get_env(table[i].name);
    if (raw) read_setting(i, raw);
    free(raw);
  }
  if (!settings.disable) tfcl_visit_env(warn_if_unknown);
}

const tfcl_settings *tfcl_get_settings(void) {
  static tfcl_once once;
  tfcl_call_once(&once, read_settings);
  return &settings;
}

bool tfcl_logging(tfcl_log_level level) { return tfcl_get_settings()->debug >= (int)level; }
