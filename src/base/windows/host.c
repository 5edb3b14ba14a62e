// host.c: time, entropy, the environment, the console, and what the Universal C Runtime spells its
// own way.
#include "base/windows/win32.h"

// These need <windows.h> first.
#include <bcrypt.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/threads.h"

double tfcl_now(void) {
  LARGE_INTEGER ticks, frequency;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&frequency);
  return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

// Windows counts steps of 100 nanoseconds since 1601.
int64_t tfcl_wall_nanoseconds(void) {
  FILETIME now;
  GetSystemTimePreciseAsFileTime(&now);
  return 100 * (((int64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) - 116444736000000000);
}

bool tfcl_get_entropy(void *bytes, size_t length) {
  return BCRYPT_SUCCESS(
      BCryptGenRandom(NULL, bytes, (ULONG)length, BCRYPT_USE_SYSTEM_PREFERRED_RNG));
}

int tfcl_core_count(void) {
  DWORD_PTR cores = 0, all;
  GetProcessAffinityMask(GetCurrentProcess(), &cores, &all);
  return __builtin_popcountll(cores);
}

// This reads the process's environment, which every C runtime in it writes through to. The command
// prompt keeps the quotes of `set NAME="a b"` in the value, and no setting or path can have any.
char *tfcl_get_env(const char *name) {
  enum { MAX_LENGTH = 32768 };
  wchar_t *key = tfcl_to_wide(name), *wide = calloc(MAX_LENGTH, sizeof *wide);
  SetLastError(ERROR_SUCCESS);  // An empty value has the length 0 too.
  bool is_set = key && wide &&
                (GetEnvironmentVariableW(key, wide, MAX_LENGTH) || GetLastError() == ERROR_SUCCESS);
  char *value = is_set ? tfcl_from_wide(wide) : NULL;
  free(key), free(wide);
  for (char *quote; value && (quote = strchr(value, '"'));)
    memmove(quote, quote + 1, strlen(quote));
  return value;
}

// A driver may read the C runtime's copy, which has no empty values.
void tfcl_set_env(const char *name, const char *value) {
  wchar_t *key = tfcl_to_wide(name), *wide = tfcl_to_wide(value ? value : "");
  if (key && wide) _wputenv_s(key, wide), SetEnvironmentVariableW(key, value ? wide : NULL);
  free(key), free(wide);
}

void tfcl_visit_env(void (*visit)(const char *entry)) {
  wchar_t *all = GetEnvironmentStringsW();
  for (const wchar_t *wide = all; wide && *wide; wide += wcslen(wide) + 1) {
    char *entry = tfcl_from_wide(wide);
    if (entry) visit(entry);
    free(entry);
  }
  if (all) FreeEnvironmentStringsW(all);
}

// In the C runtime, and in none of MinGW's headers. Mode 1 expands no wildcards.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*)
int __cdecl _configure_wide_argv(int mode);

// Those of main() have only the characters of the user's code page.
void tfcl_decode_arguments(int count, char **arguments) {
  if (_configure_wide_argv(1) != 0 || __argc != count) return;
  for (int i = 0; i < count; i++) {
    char *decoded = tfcl_from_wide(__wargv[i]);
    if (decoded) arguments[i] = decoded;
  }
}

// A console takes UTF-16 whatever its code page is. A program without one may have no handle.
void tfcl_write_error(const char *text) {
  HANDLE error = GetStdHandle(STD_ERROR_HANDLE);
  DWORD unused;
  wchar_t *wide = GetConsoleMode(error, &unused) ? tfcl_to_wide(text) : NULL;
  if (wide)
    WriteConsoleW(error, wide, (DWORD)wcslen(wide), &unused, NULL);
  else
    WriteFile(error, text, (DWORD)strlen(text), &unused, NULL);
  free(wide);
}

static _locale_t c_locale;
static void create_c_locale(void) { c_locale = _create_locale(LC_ALL, "C"); }

double tfcl_parse_real(const char *text, char **end) {
  static tfcl_once once;
  tfcl_call_once(&once, create_c_locale);
  return _strtod_l(text, end, c_locale);
}

// In MinGW's library, and in none of its headers.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl*)
double __lgamma_r(double x, int *sign);
double tfcl_lgamma(double x) { return __lgamma_r(x, &(int){0}); }

// A thread on Windows starts with the x87 unit rounding to 53 bits.
unsigned tfcl_extend_precision(void) {
  enum { PRECISION_64 = 3 << 8 };
  uint16_t control;
  __asm__ volatile("fnstcw %0" : "=m"(control));
  tfcl_restore_precision(control | PRECISION_64);
  return control;
}

void tfcl_restore_precision(unsigned previous) {
  __asm__ volatile("fldcw %0" : : "m"((uint16_t){previous}) : "memory");
}
