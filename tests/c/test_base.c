// test_base.c: statuses, arenas, maps and settings.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/map.h"
#include "base/system.h"
#include "harness.h"

static tfcl_status allocate_too_much(tfcl_arena *scratch, bool *reached) {
  tfcl_arena_alloc(scratch, 100, 1);
  tfcl_arena_alloc(scratch, SIZE_MAX / 2, 4);
  *reached = true;
  return TFCL_OK;
}

static void running_out_of_memory_is_an_error(void **state) {
  (void)state;
  bool reached = false;
  assert_fails(tfcl_status_note(TFCL_WITH_ARENA(allocate_too_much, &reached), "step %d", 2),
               TFCL_RESOURCE_EXHAUSTED, "step 2: the host is out of memory");
  assert_false(reached);
}

static void a_map_keeps_the_first_value_as_it_grows(void **state) {
  (void)state;
  tfcl_arena arena = {0};
  tfcl_map map = {.arena = &arena};
  for (int i = 0; i < 1000; i++) assert_int_equal(tfcl_map_add(&map, &i, sizeof i, 2 * i), 2 * i);
  for (int i = 0; i < 1000; i++) assert_int_equal(tfcl_map_add(&map, &i, sizeof i, 1), 2 * i);
  assert_int_equal(tfcl_map_get(&map, "absent", 6), -1);
  tfcl_arena_release(&arena);
}

static void settings_ignore_case_and_spaces(void **state) {
  (void)state;
  setenv("TFCL_SCHEDULE", " GPU\t", true);
  setenv("TFCL_MEMORY_LIMIT", "1.5 GiB", true);
  setenv("TFCL_CACHE_SIZE", "2Gi", true);
  setenv("TFCL_DEBUG", "loud", true);
  assert_int_equal(tfcl_get_settings()->schedule, TFCL_SCHEDULE_GPU);
  assert_int_equal(tfcl_get_settings()->memory_limit, INT64_C(3) << 29);
  assert_int_equal(tfcl_get_settings()->cache_size, INT64_C(2) << 30);
  assert_int_equal(tfcl_get_settings()->debug, 0);
}

static void a_file_without_permission_is_named(void **state) {
  (void)state;
  enum { NOBODY = 65534 };
  char node[] = "/tmp/tfcl-node-XXXXXX", named[PATH_MAX];
  close(mkstemp(node));
  assert_false(tfcl_find_inaccessible(node, named));
  chmod(node, 0);
  bool as_root = getuid() == 0 && setreuid(NOBODY, -1) == 0;  // access() goes by the real user.
  bool found = tfcl_find_inaccessible(node, named);
  assert_true(!as_root || setreuid(0, -1) == 0);
  unlink(node);
  assert_true(found);
  assert_string_equal(named, node);
}

static void opened_libraries_are_listed_in_order_without_dependencies(void **state) {
  (void)state;
  const char *paths[64];
  int before = tfcl_opened_libraries(paths, TFCL_COUNT(paths));
  void *library = tfcl_open_library("libBrokenLocale.so.1", TFCL_OPEN_PLAIN);  // Part of glibc.
  assert_non_null(library);
  assert_int_equal(tfcl_opened_libraries(paths, TFCL_COUNT(paths)), before + 1);
  assert_non_null(strstr(paths[before], "/libBrokenLocale"));
  for (int i = 0; i < before; i++) assert_null(strstr(paths[i], "/libc.so"));
  assert_int_equal(tfcl_opened_libraries(paths, before), before);
  tfcl_close_library(library);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(running_out_of_memory_is_an_error),
      cmocka_unit_test(a_map_keeps_the_first_value_as_it_grows),
      cmocka_unit_test(settings_ignore_case_and_spaces),
      cmocka_unit_test(a_file_without_permission_is_named),
      cmocka_unit_test(opened_libraries_are_listed_in_order_without_dependencies),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
