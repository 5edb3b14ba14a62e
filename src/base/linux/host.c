// host.c: time, entropy, the environment, the console, and what glibc spells its own way.
#include <locale.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/system.h"
#include "base/threads.h"

static int64_t nanoseconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

double tfcl_now(void) { return 1e-9 * (double)nanoseconds_on(CLOCK_MONOTONIC); }
int64_t tfcl_wall_nanoseconds(void) { return nanoseconds_on(CLOCK_REALTIME); }

bool tfcl_get_entropy(void *bytes, size_t length) { return getentropy(bytes, length) == 0; }

int tfcl_core_count(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

char *tfcl_get_env(const char *name) {
  const char *value = getenv(name);
  return value ? strdup(value) : NULL;
}

void tfcl_set_env(const char *name, const char *value) {
  if (value)
    setenv(name, value, true);
  else
    unsetenv(name);
}

void tfcl_visit_env(void (*visit)(const char *entry)) {
  for (char **entry = environ; entry && *entry; entry++) visit(*entry);
}

void tfcl_decode_arguments(int count, char **arguments) { (void)count, (void)arguments; }

void tfcl_write_error(const char *text) { (void)fputs(text, stderr); }

static locale_t c_locale;
static void create_c_locale(void) { c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

double tfcl_parse_real(const char *text, char **end) {
  static tfcl_once once;
  tfcl_call_once(&once, create_c_locale);
  return c_locale ? strtod_l(text, end, c_locale) : strtod(text, end);
}

double tfcl_lgamma(double x) { return lgamma_r(x, &(int){0}); }

unsigned tfcl_extend_precision(void) { return 0; }
void tfcl_restore_precision(unsigned previous) { (void)previous; }
