// test_base.c: statuses, arenas, maps, settings, and what both systems implement.
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/system.h"
#include "base/threads.h"
#include "harness.h"
#include "host.h"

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
  tfcl_set_env("TFCL_SCHEDULE", " GPU\t");
  tfcl_set_env("TFCL_MEMORY_LIMIT", "1.5 GiB");
  tfcl_set_env("TFCL_CACHE_SIZE", "2Gi");
  tfcl_set_env("TFCL_DEBUG", "loud");
  assert_int_equal(tfcl_get_settings()->schedule, TFCL_SCHEDULE_GPU);
  assert_int_equal(tfcl_get_settings()->memory_limit, INT64_C(3) << 29);
  assert_int_equal(tfcl_get_settings()->cache_size, INT64_C(2) << 30);
  assert_int_equal(tfcl_get_settings()->debug, 0);
}

static void an_empty_variable_is_not_an_absent_one(void **state) {
  (void)state;
  static const char *const values[] = {"Zoë 語", "", NULL};
  for (size_t i = 0; i < TFCL_COUNT(values); i++) {
    tfcl_set_env("TEST_VARIABLE", values[i]);
    char *value = tfcl_get_env("TEST_VARIABLE");
    assert_true(values[i] ? value && tfcl_equal(value, values[i]) : !value);
    free(value);
  }
}

static void files_keep_their_bytes_at_a_long_path(void **state) {
  (void)state;
  static const char text[] = "a\nb\r\n\032c";  // What a text mode would change.
  tfcl_arena arena = {0};
  char root[TFCL_MAX_PATH], back[2 * sizeof text];
  make_temporary_dir(root);
  const char *folder = tfcl_format(&arena, "%s/%0250d", root, 0);
  const char *first = tfcl_format(&arena, "%s/語", folder),
             *second = tfcl_format(&arena, "%s/b", folder);
  FILE *file;
  tfcl_file_info info;
  assert_ok(tfcl_create_private_file(second));
  assert_ok(tfcl_open_file(first, 'w', &file));
  assert_true(fputs(text, file) >= 0 && fclose(file) == 0 && tfcl_rename_file(first, second));
  assert_fails(tfcl_open_file(first, 'r', &file), TFCL_NOT_FOUND, "No such file");
  assert_ok(tfcl_stat_file(second, &info));
  assert_true(info.is_regular && info.bytes == sizeof text - 1);
  assert_ok(tfcl_open_file(second, 'r', &file));
  assert_true(fread(back, 1, sizeof back, file) == sizeof text - 1 && fclose(file) == 0);
  assert_memory_equal(back, text, sizeof text - 1);
  for (int twice = 0; twice < 2; twice++) assert_ok(tfcl_remove_file(second));
  assert_true(remove_dir(folder) && remove_dir(root));
  tfcl_arena_release(&arena);
}

static struct {
  tfcl_mutex lock;
  tfcl_cond changed;
  bool asked_once, has_exited;
} thread;

static void report_exit(void) {
  tfcl_lock(&thread.lock);
  thread.has_exited = true;
  tfcl_notify_all(&thread.changed);
  tfcl_unlock(&thread.lock);
}

static void ask_twice(void) {
  bool first = tfcl_at_thread_exit(report_exit);
  thread.asked_once = first && !tfcl_at_thread_exit(report_exit) && !tfcl_on_main_thread();
}

static void a_thread_is_told_of_its_exit(void **state) {
  (void)state;
  assert_true(tfcl_on_main_thread() && tfcl_start_thread(ask_twice));
  tfcl_lock(&thread.lock);
  while (!thread.has_exited) tfcl_wait(&thread.changed, &thread.lock);
  tfcl_unlock(&thread.lock);
  assert_true(thread.asked_once);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(running_out_of_memory_is_an_error),
      cmocka_unit_test(a_map_keeps_the_first_value_as_it_grows),
      cmocka_unit_test(settings_ignore_case_and_spaces),
      cmocka_unit_test(an_empty_variable_is_not_an_absent_one),
      cmocka_unit_test(files_keep_their_bytes_at_a_long_path),
      cmocka_unit_test(a_thread_is_told_of_its_exit),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
