// settings.c: the table of environment settings and their parsers.
#include "base/settings.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

static tfcl_settings settings;

static bool parse_disable(const char *value) {
  settings.disable = tfcl_is_one_of(value, "1 true yes on");
  return settings.disable || tfcl_is_one_of(value, "0 false no off");
}

static bool parse_devices(const char *value) {
  return snprintf(settings.devices, sizeof settings.devices, "%s", value) > 0;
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

static bool parse_memory_limit(const char *value) {
  static const char *const units[] = {"b", "k kb kib", "m mb mib", "g gb gib"};
  char *unit;
  long long number = strtoll(value, &unit, 10);
  unit += strspn(unit, " ");
  for (size_t i = 0; i < TFCL_COUNT(units); i++) {
    if (number > 0 && number < (INT64_MAX >> 10 * i) &&
        tfcl_is_one_of(*unit ? unit : "b", units[i]))
      settings.memory_limit = number << 10 * i;
  }
  return settings.memory_limit > 0;
}

static const struct {
  const char *name;
  bool (*parse)(const char *value);
  const char *valid;
} table[] = {
    {"TFCL_DISABLE", parse_disable, "0 or 1"},
    {"TFCL_DEVICES", parse_devices, "indices or parts of names, separated by commas"},
    {"TFCL_SCHEDULE", parse_schedule, "cpu or gpu"},
    {"TFCL_DEBUG", parse_debug, "0, 1, 2 or 3"},
    {"TFCL_MEMORY_LIMIT", parse_memory_limit, "a size such as 512M or 4G"},
};

void tfcl_normalize_setting(const char *text, size_t length, char *out, size_t room) {
  for (; length && isspace((unsigned char)*text); text++) length--;
  while (length && isspace((unsigned char)text[length - 1])) length--;
  if (length >= room) length = room - 1;
  for (size_t i = 0; i < length; i++) out[i] = (char)tolower((unsigned char)text[i]);
  out[length] = '\0';
}

static void read_settings(void) {
  for (size_t i = 0; i < TFCL_COUNT(table) && !settings.disable; i++) {
    const char *given = getenv(table[i].name);
    if (!given) continue;
    char value[sizeof settings.devices];
    tfcl_normalize_setting(given, strlen(given), value, sizeof value);
    if (*value && !table[i].parse(value))
      tfcl_warn("ignoring %s=%s: expected %s", table[i].name, given, table[i].valid);
  }
}

const tfcl_settings *tfcl_get_settings(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_settings);
  return &settings;
}
