// test_system.c: what only Windows has: limits on paths, quotes in settings, the x87 unit's
// rounding, the search for DLLs, files that are in use, and dialogs.
#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "base/windows/win32.h"
#include "harness.h"
#include "host.h"

static void long_paths_get_the_prefix_that_lifts_the_limit(void **state) {
  (void)state;
  char name[MAX_PATH] = "", given[TFCL_MAX_PATH], path[TFCL_MAX_PATH];
  memset(name, 'n', 250);
  static const char *const starts[][2] = {{"C:/a/../b/", "\\\\?\\C:\\b\\n"},
                                          {"\\\\server\\share\\", "\\\\?\\UNC\\server\\share\\n"},
                                          {"\\\\?\\C:\\", "\\\\?\\C:\\n"}};
  for (size_t i = 0; i < TFCL_COUNT(starts); i++) {
    (void)snprintf(given, sizeof given, "%s%s", starts[i][0], name);
    assert_true(tfcl_long_path(given, path) && tfcl_starts_with(path, starts[i][1]));
  }
  assert_true(tfcl_long_path("C:/short", path));
  assert_string_equal(path, "C:\\short");
}

static void the_cache_is_in_the_local_application_data(void **state) {
  (void)state;
  char path[TFCL_MAX_PATH];
  tfcl_set_env("LOCALAPPDATA", "D:\\Zoë 語\\Local");
  assert_true(tfcl_user_cache_dir(path));
  assert_string_equal(path, "D:\\Zoë 語\\Local");
  tfcl_set_env("LOCALAPPDATA", NULL);
  tfcl_set_env("USERPROFILE", "E:\\Ōta");
  assert_true(tfcl_user_cache_dir(path));
  assert_string_equal(path, "E:\\Ōta\\AppData\\Local");
  assert_true(tfcl_absolute_path("~/cache", path));
  assert_string_equal(path, "E:\\Ōta\\cache");
}

static void the_command_prompts_quotes_are_no_part_of_a_setting(void **state) {
  (void)state;
  tfcl_set_env("TFCL_KERNEL_PATH", "\"C:\\a b\\c.dll\";\"D:\\e.dll\"");
  char *value = tfcl_get_env("TFCL_KERNEL_PATH");
  assert_string_equal(value, "C:\\a b\\c.dll;D:\\e.dll");
  free(value);
}

static void long_doubles_get_all_their_bits_for_a_while(void **state) {
  (void)state;
  volatile long double one = 1, tiny = 0x1p-60L;
  unsigned original = tfcl_extend_precision();
  tfcl_restore_precision(0x27f);  // As Microsoft's C runtime leaves it.
  unsigned previous = tfcl_extend_precision();
  assert_true(one + tiny > 1);
  tfcl_restore_precision(previous);
  assert_true(one + tiny == 1);
  tfcl_restore_precision(original);
}

static void no_library_comes_from_the_working_directory(void **state) {
  (void)state;
  char folder[TFCL_MAX_PATH];
  wchar_t original[MAX_PATH];
  make_temporary_dir(folder);
  assert_true(GetModuleFileNameW(LoadLibraryW(L"version.dll"), original, MAX_PATH));
  assert_true(SetCurrentDirectoryW(tfcl_widen_path(folder).text));
  assert_true(CopyFileW(original, L"planted.dll", TRUE));
  assert_null(tfcl_open_library("planted.dll", TFCL_OPEN_PLAIN));
  assert_fails(tfcl_library_error(TFCL_NOT_FOUND), TFCL_NOT_FOUND, "was not found");
  void *library = tfcl_open_library("./planted.dll", TFCL_OPEN_PLAIN);
  assert_non_null(tfcl_find_symbol(library, "VerQueryValueW"));
  tfcl_close_library(library);
  assert_ok(tfcl_remove_file("planted.dll"));
  assert_true(SetCurrentDirectoryW(L"..") && remove_dir(folder));
}

static HANDLE held;
static void close_soon(void) { Sleep(100), CloseHandle(held); }

static void a_file_is_removed_once_another_user_of_it_lets_go(void **state) {
  (void)state;
  char folder[TFCL_MAX_PATH], path[TFCL_MAX_PATH + 8];
  make_temporary_dir(folder);
  (void)snprintf(path, sizeof path, "%s/held", folder);
  held = CreateFileW(tfcl_widen_path(path).text, GENERIC_READ, FILE_SHARE_READ, NULL, CREATE_NEW, 0,
                     NULL);
  assert_true(held != INVALID_HANDLE_VALUE && tfcl_start_thread(close_soon));
  assert_ok(tfcl_remove_file(path));
  assert_true(remove_dir(folder));
}

static tfcl_status get_error_mode(void *mode) {
  return *(DWORD *)mode = GetThreadErrorMode(), TFCL_OK;
}

static void a_driver_that_fails_to_load_shows_no_dialog(void **state) {
  (void)state;
  DWORD mode = 0;
  assert_ok(tfcl_contain_driver(get_error_mode, &mode));
  assert_true(mode & SEM_FAILCRITICALERRORS && !GetThreadErrorMode());
}

static void a_worker_that_never_connects_is_no_worker(void **state) {
  (void)state;
  assert_int_equal(tfcl_start_worker_process("C:/windows/system32/hostname.exe"), TFCL_NO_SOCKET);
  assert_int_equal(tfcl_start_worker_process("C:/absent.exe"), TFCL_NO_SOCKET);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(long_paths_get_the_prefix_that_lifts_the_limit),
      cmocka_unit_test(the_cache_is_in_the_local_application_data),
      cmocka_unit_test(the_command_prompts_quotes_are_no_part_of_a_setting),
      cmocka_unit_test(long_doubles_get_all_their_bits_for_a_while),
      cmocka_unit_test(no_library_comes_from_the_working_directory),
      cmocka_unit_test(a_file_is_removed_once_another_user_of_it_lets_go),
      cmocka_unit_test(a_driver_that_fails_to_load_shows_no_dialog),
      cmocka_unit_test(a_worker_that_never_connects_is_no_worker),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
