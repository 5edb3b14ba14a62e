// test_store.c: the disk cache, with fake binaries, under corruption, contention and other faults.
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "host.h"
#include "runtime/cache/database.h"
#include "runtime/cache/disk_cache.h"

enum { LIMIT = 4 << 20, SMALL = 3000, PROCESSES = 8 };

static tfcl_compiler compiler = {"a device", "driver 1", "-w", "1.0"};
static char path[TFCL_MAX_PATH];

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

static int64_t cache_bytes(void) {
  tfcl_file_info info;
  assert_ok(tfcl_stat_file(path, &info));
  return info.bytes;
}

// Other processes are this program as a worker. Each does one job, and answers whether that went
// well. It is killed when its socket closes.
typedef enum { FILL, STOP_WHILE_WRITING, WRITE_TO_FULL_DISK } job;

static bool do_job(job what, int number) {
  if (what == WRITE_TO_FULL_DISK) {
    limit_file_size(cache_bytes() + 8192);
    return !add(2, 100000) && has(1, SMALL);
  }
  if (what == STOP_WHILE_WRITING) {
    // The write is too large for SQLite to keep in memory, so part of it is in the file.
    tfcl_database d = tfcl_begin_transaction(TFCL_WRITE);
    tfcl_query_number(&d, "UPDATE binaries SET bytes = zeroblob(8000000)");
    return cache_bytes() > LIMIT;
  }
  bool kept = true;
  for (int i = 0; i < 20; i++) kept = add(i % 2 ? i : 100 * number + i, SMALL) && kept;
  return kept;
}

static void serve(void) {
  for (int request[2]; tfcl_receive_bytes(TFCL_CALLER_SOCKET, request, sizeof request);)
    tfcl_send_bytes(TFCL_CALLER_SOCKET, &(bool){do_job(request[0], request[1])}, sizeof(bool));
}

static int start_job(job what, int number) {
  char program[TFCL_MAX_PATH];
  assert_true(tfcl_installed_path("test_store" TFCL_PROGRAM_SUFFIX, program));
  int socket = tfcl_start_worker_process(program);
  assert_true(tfcl_send_bytes(socket, (int[]){what, number}, 2 * sizeof(int)));
  return socket;
}

static void finish_job(int socket) {
  bool went_well = false;
  assert_true(tfcl_receive_bytes(socket, &went_well, sizeof went_well) && went_well);
  tfcl_close_socket(socket);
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
  assert_true(is_secret(path) && is_secret(tfcl_get_settings()->cache_dir));
  let_everyone_write(path);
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
    assert_true(cache_bytes() <= LIMIT);
  }
  assert_true(!has(1, LIMIT / 8) && has(15, LIMIT / 8));
  assert_true(!add(99, LIMIT + 1) && has(0, LIMIT / 8));
}

static void eight_processes_fill_one_cache(void **state) {
  (void)state;
  int sockets[PROCESSES];
  for (int p = 0; p < PROCESSES; p++) sockets[p] = start_job(FILL, p);
  for (int p = 0; p < PROCESSES; p++) finish_job(sockets[p]);
  assert_intact();
  assert_int_equal(query_number("SELECT count(*) FROM programs"), 10 + 10 * PROCESSES);
}

static void a_kill_in_the_middle_of_a_write_loses_nothing(void **state) {
  (void)state;
  assert_true(add(1, SMALL));
  finish_job(start_job(STOP_WHILE_WRITING, 0));
  assert_true(has(1, SMALL) && add(2, SMALL));
  assert_intact();
}

static void flipped_bytes_never_give_a_wrong_program(void **state) {
  (void)state;
  static unsigned char contents[1 << 16];
  assert_true(add(1, SMALL) && add(2, SMALL));
  FILE *file;
  assert_ok(tfcl_open_file(path, 'r', &file));
  int misses = 0, length = (int)fread(contents, 1, sizeof contents, file);
  (void)fclose(file);
  for (int at = 0; at < length; at += at < 100 || contents[at] ? 3 : 61) {
    assert_ok(tfcl_remove_database());
    assert_ok(tfcl_create_private_file(path));
    assert_ok(tfcl_open_file(path, 'w', &file));
    contents[at] ^= 1 << at % 8;
    assert_int_equal(fwrite(contents, 1, length, file), length);
    contents[at] ^= 1 << at % 8;
    (void)fclose(file);
    if (has(1, SMALL)) continue;
    misses++;
    // The cache recovers, unless the header now identifies the file as another program's.
    if (at >= 100 && !add(1, SMALL) && !add(1, SMALL)) fail_msg("stuck after byte %d", at);
  }
  assert_true(misses > SMALL / 4);
}

static void a_full_disk_loses_nothing(void **state) {
  (void)state;
  assert_true(add(1, SMALL));
  finish_job(start_job(WRITE_TO_FULL_DISK, 0));
  assert_intact();
  assert_true(has(1, SMALL) && add(2, 100000));
}

static void another_format_or_program_is_left_alone(void **state) {
  static const char *const changes[] = {"PRAGMA user_version = 2", "PRAGMA application_id = 0"};
  for (size_t i = 0; i < TFCL_COUNT(changes); i++) {
    start_empty(state);
    assert_true(add(1, SMALL));
    query_number(changes[i]);
    int64_t before = cache_bytes();
    assert_false(has(1, SMALL) || add(2, 100000));
    assert_int_equal(cache_bytes(), before);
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
  if (getenv("TEST_WORKER")) tfcl_database_path(path), tfcl_run_as_worker(serve);
  char parent[TFCL_MAX_PATH], folder[sizeof parent + 256];
  make_temporary_dir(parent);
  (void)snprintf(folder, sizeof folder, "%s/Cache%0245d", parent, 0);  // Past Windows's MAX_PATH.
  tfcl_set_env("TFCL_CACHE_DIR", folder);
  tfcl_set_env("TFCL_CACHE_SIZE", "4M");
  tfcl_set_env("TEST_WORKER", "1");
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
  return cmocka_run_group_tests(tests, NULL, NULL) || !remove_dir(folder) || !remove_dir(parent);
}
