// test_store.c: the disk cache, with fake binaries, under corruption, contention and other faults.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"
#include "runtime/cache/database.h"
#include "runtime/cache/disk_cache.h"

enum { LIMIT = 4 << 20, SMALL = 3000, PROCESSES = 8 };

static tfcl_compiler compiler = {"a device", "driver 1", "-w", "1.0"};
static char path[PATH_MAX];

typedef struct {
  int number;
  size_t length;
  bool adds, found, correct;
} attempt;

// Each number has a program with contents of its own, and the kernels a<number> and b<number>.
static tfcl_status try_program(tfcl_arena *scratch, attempt *a) {
  unsigned char *bytes = tfcl_arena_alloc(scratch, a->length, 1);
  for (size_t i = 0; i < a->length; i++) bytes[i] = (unsigned char)(i * 7 + a->number);
  tfcl_cached_program program = {tfcl_format(scratch, "a%d b%d ", a->number, a->number),
                                 {bytes, a->length}};
  if (a->adds) tfcl_disk_add(&compiler, program);
  tfcl_cached_program found;
  a->found = tfcl_disk_find(scratch, &compiler, tfcl_format(scratch, "b%d", a->number), &found);
  a->correct =
      !a->found || (tfcl_equal(found.names, program.names) && found.binary.length == a->length &&
                    memcmp(found.binary.bytes, bytes, a->length) == 0);
  return TFCL_OK;
}

// Returns whether the cache has the program afterwards. It must never have a wrong one.
static bool use(int number, size_t length, bool adds) {
  attempt a = {number, length, adds};
  assert_ok(TFCL_WITH_ARENA(try_program, &a));
  assert_true(a.correct);
  return a.found;
}

static bool add(int number, size_t length) { return use(number, length, true); }
static bool has(int number, size_t length) { return use(number, length, false); }

static int64_t query_number(const char *sql) {
  tfcl_database d = tfcl_begin_transaction(TFCL_WRITE);
  int64_t number = tfcl_query_number(&d, sql);
  assert_ok(tfcl_end_transaction(&d));
  return number;
}

static void assert_intact(void) {
  assert_int_equal(query_number("SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
}

static struct stat status_of(const char *file) {
  struct stat status = {0};
  assert_int_equal(stat(file, &status), 0);
  return status;
}

static void assert_child_succeeds(void) {
  int outcome = -1;
  wait(&outcome);
  assert_int_equal(outcome, 0);
}

static int start_empty(void **state) {
  (void)state;
  assert_ok(tfcl_remove_database());
  return 0;
}

static void programs_come_back_from_a_private_file(void **state) {
  (void)state;
  assert_false(has(1, SMALL));
  assert_true(add(1, SMALL) && add(1, SMALL) && add(2, SMALL) && has(1, SMALL));
  assert_int_equal(query_number("SELECT count(*) FROM programs"), 2);
  assert_int_equal(status_of(path).st_mode & 0777, 0600);
  assert_int_equal(status_of(tfcl_get_settings()->cache_dir).st_mode & 0777, 0700);
  chmod(path, 0666);
  assert_false(has(1, SMALL));
}

static tfcl_status expect_reason(tfcl_arena *scratch, const char *words) {
  assert_non_null(strstr(tfcl_disk_explain_miss(scratch, &compiler, "b1"), words));
  return TFCL_OK;
}

static void each_part_of_the_compiler_makes_a_miss_that_names_it(void **state) {
  (void)state;
  const struct {
    char *part, *words;
  } changes[] = {{compiler.device, "device \"a device\""},
                 {compiler.driver, "driver \"driver 1\", not \"Xriver 1\""},
                 {compiler.options, "options"},
                 {compiler.tfcl, "version of tfcl"}};
  assert_ok(TFCL_WITH_ARENA(expect_reason, "source is new"));
  assert_true(add(1, SMALL));
  for (size_t i = 0; i < TFCL_COUNT(changes); i++) {
    char original = *changes[i].part;
    *changes[i].part = 'X';
    assert_false(has(1, SMALL));
    assert_ok(TFCL_WITH_ARENA(expect_reason, changes[i].words));
    *changes[i].part = original;
  }
  assert_true(has(1, SMALL));
}

static void the_size_limit_evicts_the_least_recently_used(void **state) {
  (void)state;
  for (int i = 0; i < 20; i++) {
    assert_true(add(i, LIMIT / 8) && has(0, LIMIT / 8));
    assert_true(status_of(path).st_size <= LIMIT);
  }
  assert_true(!has(1, LIMIT / 8) && has(15, LIMIT / 8));
  assert_true(!add(99, LIMIT + 1) && has(0, LIMIT / 8));
}

static void eight_processes_fill_one_cache(void **state) {
  (void)state;
  for (int p = 0; p < PROCESSES; p++) {
    if (fork()) continue;
    bool kept = true;
    for (int i = 0; i < 20; i++) kept = add(i % 2 ? i : 100 * p + i, SMALL) && kept;
    _exit(!kept);
  }
  for (int p = 0; p < PROCESSES; p++) assert_child_succeeds();
  assert_intact();
  assert_int_equal(query_number("SELECT count(*) FROM programs"), 10 + 10 * PROCESSES);
}

// The write is too large for SQLite to keep in memory, so part of it is in the file.
static void die_while_writing(void) {
  tfcl_database d = tfcl_begin_transaction(TFCL_WRITE);
  tfcl_query_number(&d, "UPDATE binaries SET bytes = zeroblob(8000000)");
  kill(getpid(), SIGKILL);
}

static void a_kill_in_the_middle_of_a_write_loses_nothing(void **state) {
  (void)state;
  assert_true(add(1, SMALL));
  if (!fork()) die_while_writing();
  wait(NULL);
  assert_true(status_of(path).st_size > LIMIT);
  assert_true(has(1, SMALL) && add(2, SMALL));
  assert_intact();
}

static void flipped_bytes_never_give_a_wrong_program(void **state) {
  (void)state;
  static unsigned char contents[1 << 16];
  assert_true(add(1, SMALL) && add(2, SMALL));
  int file = open(path, O_RDONLY), misses = 0;
  ssize_t length = read(file, contents, sizeof contents);
  close(file);
  for (ssize_t at = 0; at < length; at += at < 100 || contents[at] ? 3 : 61) {
    assert_ok(tfcl_remove_database());
    file = open(path, O_WRONLY | O_CREAT, 0600);
    contents[at] ^= 1 << at % 8;
    assert_int_equal(write(file, contents, length), length);
    contents[at] ^= 1 << at % 8;
    close(file);
    if (has(1, SMALL)) continue;
    misses++;
    // The cache recovers, unless the header now identifies the file as another program's.
    if (at >= 100 && !add(1, SMALL) && !add(1, SMALL)) fail_msg("stuck after byte %d", (int)at);
  }
  assert_true(misses > SMALL / 4);
}

static void a_full_disk_loses_nothing(void **state) {
  (void)state;
  assert_true(add(1, SMALL));
  if (!fork()) {
    rlim_t limit = status_of(path).st_size + 8192;
    (void)signal(SIGXFSZ, SIG_IGN);
    _exit(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}) || add(2, 100000) ||
          !has(1, SMALL));
  }
  assert_child_succeeds();
  assert_intact();
  assert_true(has(1, SMALL) && add(2, 100000));
}

static void another_format_or_program_is_left_alone(void **state) {
  static const char *const changes[] = {"PRAGMA user_version = 2", "PRAGMA application_id = 0"};
  for (size_t i = 0; i < TFCL_COUNT(changes); i++) {
    start_empty(state);
    assert_true(add(1, SMALL));
    query_number(changes[i]);
    struct stat before = status_of(path);
    assert_false(has(1, SMALL) || add(2, 100000));
    assert_int_equal(status_of(path).st_size, before.st_size);
    tfcl_database d = tfcl_begin_transaction(TFCL_READ);
    assert_fails(tfcl_end_transaction(&d), TFCL_FAILED_PRECONDITION, "cache clear");
  }
}

static void a_locked_database_is_a_miss_until_unlocked(void **state) {
  (void)state;
  sqlite3 *other;
  assert_true(add(1, SMALL));
  sqlite3_open(path, &other);
  assert_int_equal(sqlite3_exec(other, "BEGIN EXCLUSIVE", NULL, NULL, NULL), SQLITE_OK);
  assert_false(has(1, SMALL) || add(2, SMALL));
  sqlite3_close(other);
  assert_true(has(1, SMALL) && add(2, SMALL));
}

int main(void) {
  char parent[] = "/tmp/tfcl-test-XXXXXX", folder[sizeof parent + 8];
  if (!mkdtemp(parent)) return 1;
  (void)snprintf(folder, sizeof folder, "%s/Cache", parent);
  setenv("TFCL_CACHE_DIR", folder, true);
  setenv("TFCL_CACHE_SIZE", "4M", true);
  tfcl_database_path(path);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_teardown(programs_come_back_from_a_private_file, start_empty),
      cmocka_unit_test_teardown(each_part_of_the_compiler_makes_a_miss_that_names_it, start_empty),
      cmocka_unit_test_teardown(the_size_limit_evicts_the_least_recently_used, start_empty),
      cmocka_unit_test_teardown(eight_processes_fill_one_cache, start_empty),
      cmocka_unit_test_teardown(a_kill_in_the_middle_of_a_write_loses_nothing, start_empty),
      cmocka_unit_test_teardown(flipped_bytes_never_give_a_wrong_program, start_empty),
      cmocka_unit_test_teardown(a_full_disk_loses_nothing, start_empty),
      cmocka_unit_test_teardown(another_format_or_program_is_left_alone, start_empty),
      cmocka_unit_test_teardown(a_locked_database_is_a_miss_until_unlocked, start_empty),
  };
  return cmocka_run_group_tests(tests, NULL, NULL) || rmdir(folder) || rmdir(parent);
}
