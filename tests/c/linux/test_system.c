// test_system.c: what only Linux has: forks, a global scope of symbols, and device nodes.
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/linux/drivers.h"
#include "harness.h"

static void a_file_without_permission_is_named(void **state) {
  (void)state;
  enum { NOBODY = 65534 };
  char node[] = "/tmp/tfcl-node-XXXXXX", named[TFCL_MAX_PATH];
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

static void starting_the_drivers_leaves_the_callers_scheduling_policy(void **state) {
  assert_ok(tfcl_open_device(((test *)*state)->device));
  assert_int_not_equal(sched_getscheduler(0), SCHED_BATCH);
}

static void a_forked_child_gets_an_error(void **state) {
  test *t = *state;
  assert_ok(tfcl_open_device(t->device));
  pid_t child = fork();
  if (child == 0) {
    tfcl_status status = tfcl_finish(t->device);
    _exit(status && strstr(status->message, "fork") ? 0 : 1);
  }
  int outcome = -1;
  waitpid(child, &outcome, 0);
  assert_int_equal(outcome, 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_file_without_permission_is_named),
      cmocka_unit_test(opened_libraries_are_listed_in_order_without_dependencies),
      LITERAL(starting_the_drivers_leaves_the_callers_scheduling_policy),
      LITERAL(a_forked_child_gets_an_error),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
