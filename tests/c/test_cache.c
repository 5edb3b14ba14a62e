// test_cache.c: the memory cache of executables, and the kernels that they share.
#include <string.h>

#include "base/progress.h"
#include "base/threads.h"
#include "harness.h"
#include "runtime/exec/background.h"
#include "runtime/exec/executable_cache.h"
#include "runtime/exec/submit.h"

enum { THREADS = 8 };

static tfcl_fingerprint key(uint64_t number) { return (tfcl_fingerprint){number, number}; }

static bool has(uint64_t number) {
  tfcl_executable *found = tfcl_cache_find(key(number));
  tfcl_release(found);
  return found;
}

static void the_least_recently_used_entry_is_evicted_first(void **state) {
  tfcl_executable *executable = make(*state);
  tfcl_cache_group *group = tfcl_join_cache_group(key(0));
  executable->bytes = 1;
  for (uint64_t i = 0; i < TFCL_CACHE_ENTRIES + 2; i++) {
    tfcl_cache_put(group, key(i), executable);
    assert_true(has(0));
  }
  assert_false(has(1) || has(2));
  assert_true(has(3));
  assert_int_equal(executable->references, 1 + TFCL_CACHE_ENTRIES);
  tfcl_leave_cache_group(group);
}

static void large_executables_count_by_their_bytes(void **state) {
  tfcl_executable *executable = make(*state);
  tfcl_cache_group *group = tfcl_join_cache_group(key(0));
  executable->bytes = TFCL_CACHE_BYTES / 3;
  for (uint64_t i = 0; i < 10; i++) tfcl_cache_put(group, key(i), executable);
  assert_int_equal(executable->references, 1 + 3);
  tfcl_leave_cache_group(group);
}

static void entries_are_evicted_with_the_last_member_of_their_group(void **state) {
  tfcl_executable *executable = make(*state);
  tfcl_cache_group *first = tfcl_join_cache_group(key(1)), *second = tfcl_join_cache_group(key(1));
  tfcl_cache_group *other = tfcl_join_cache_group(key(2));
  tfcl_cache_put(first, key(1), executable);
  tfcl_cache_put(other, key(2), executable);
  tfcl_leave_cache_group(first);
  assert_true(has(1));
  tfcl_leave_cache_group(second);
  assert_true(!has(1) && has(2));
  tfcl_leave_cache_group(other);
  assert_int_equal(executable->references, 1);
}

// What the threads of a test share. The lock guards the counts.
static struct {
  tfcl_mutex lock;
  tfcl_cond changed;
  int creations, may_finish, finished;
  test *t;
  tfcl_cache_group *group;
  tfcl_executable *executables[THREADS];
} shared;

static void count_up(int *count) {
  tfcl_lock(&shared.lock);
  ++*count;
  tfcl_notify_all(&shared.changed);
  tfcl_unlock(&shared.lock);
}

static void await_count(const int *count, int least) {
  tfcl_lock(&shared.lock);
  while (*count < least) tfcl_wait(&shared.changed, &shared.lock);
  tfcl_unlock(&shared.lock);
}

static void start_threads(test *t, void (*run)(void)) {
  shared.t = t, shared.finished = 0;
  for (int i = 0; i < THREADS; i++) assert_true(tfcl_start_thread(run));
}

static void finish_with(tfcl_executable *executable) {
  static atomic_int results;
  shared.executables[results++ % THREADS] = executable;
  count_up(&shared.finished);
}

static tfcl_executable *create(void) {
  test *t = shared.t;
  tfcl_executable *executable;
  tfcl_status_free(tfcl_make_executable(t->device, &t->b->graph, t->sizes, NULL, &executable));
  return executable;
}

static void get_or_create(void) {
  tfcl_link claim = {key(1)};
  tfcl_executable *executable = tfcl_cache_find_or_claim(&claim);
  if (!executable) {
    count_up(&shared.creations);
    await_count(&shared.may_finish, 1);
    if ((executable = create())) tfcl_cache_put(shared.group, claim.key, executable);
    tfcl_cache_unclaim(&claim);
  }
  finish_with(executable);
}

static void one_thread_creates_an_executable_without_holding_the_lock(void **state) {
  shared.group = tfcl_join_cache_group(key(0));
  start_threads(*state, get_or_create);
  await_count(&shared.creations, 1);
  tfcl_cache_put(shared.group, key(2), make(*state));
  assert_true(has(2) && !has(1));
  count_up(&shared.may_finish);
  await_count(&shared.finished, THREADS);
  for (int i = 0; i < THREADS; i++) {
    assert_true(shared.executables[i] && shared.executables[i] == shared.executables[0]);
    tfcl_release(shared.executables[i]);
  }
  assert_int_equal(shared.creations, 1);
  tfcl_leave_cache_group(shared.group);
}

static void create_uncached(void) { finish_with(create()); }

static void a_kernel_is_built_once_and_released_with_its_last_user(void **state) {
  test *t = *state;
  want(t, tfcl_unary(t->b, TFCL_NEG, F32(t, 9)));
  int64_t built = tfcl_counter_value(TFCL_KERNELS_BUILT);
  start_threads(t, create_uncached);
  await_count(&shared.finished, THREADS);
  assert_int_equal(tfcl_counter_value(TFCL_KERNELS_BUILT), built + 1);
  for (int i = 0; i < THREADS; i++) tfcl_release(shared.executables[i]);
  check(t);
  assert_int_equal(tfcl_counter_value(TFCL_KERNELS_BUILT), built + 2);
}

static void an_interrupted_build_can_be_tried_again(void **state) {
  test *t = *state;
  tfcl_executable *executable;
  want(t, tfcl_unary(t->b, TFCL_ABS, F32(t, 9)));
  tfcl_set_interrupted(true);
  assert_fails(tfcl_make_executable(t->device, &t->b->graph, t->sizes, NULL, &executable),
               TFCL_CANCELLED, "interrupted");
  tfcl_set_interrupted(false);
  check(t);
}

// The result is read after its operand has been overwritten, and after an interrupted wait.
static void later_work_stays_behind_a_run_whose_kernel_is_unbuilt(void **state) {
  test *t = *state;
  float values[100] = {9}, result, *memory;
  tfcl_executable *e;
  want(t, tfcl_unary(t->b, TFCL_SQRT, F32(t, 100)));
  assert_ok(tfcl_alloc(t->device, 1024, (void **)&memory));
  assert_ok(tfcl_upload(memory, values, sizeof values));
  assert_ok(tfcl_make_unbuilt_executable(t->device, &t->b->graph, &e));
  assert_true(e->unbuilt);
  assert_ok(tfcl_submit(e, &(tfcl_bindings){(void *[]){memory}, (void *[]){memory + 128}}));
  assert_ok(tfcl_fill(memory, "", 1, sizeof values));
  assert_ok(tfcl_copy(memory + 1, memory + 128, sizeof result));
  tfcl_set_interrupted(true);
  assert_fails(tfcl_download(&result, memory + 1, sizeof result), TFCL_CANCELLED, "interrupted");
  tfcl_set_interrupted(false);
  tfcl_allow_background_builds(true);
  tfcl_build_in_background(e);
  assert_ok(tfcl_download(&result, memory + 1, sizeof result));
  tfcl_allow_background_builds(false);
  assert_true(result == 3 && !e->unbuilt);
  tfcl_release(e);
  tfcl_free(memory);
}

static void many_kernels_share_a_program(void **state) {
  test *t = *state;
  int64_t compiles = tfcl_counter_value(TFCL_COMPILES);
  t->device->target.schedule = TFCL_SCHEDULE_GPU;  // Its dots never share a launch.
  for (int i = 0; i < 24; i++) want(t, tfcl_dot(t->b, F32(t, 5, 2 + i), F32(t, 2 + i, 4), 0, 1));
  assert_int_equal(make(t)->origins.built, 24);
  assert_in_range(tfcl_counter_value(TFCL_COMPILES) - compiles, 1, 8);
  check(t);
}

static void a_listing_has_the_hoisted_part_and_is_the_same_without_building(void **state) {
  test *t = *state;
  tfcl_value hoisted = tfcl_unary(t->b, TFCL_EXP, guaranteed(t, F32(t, 300)));
  want(t, tfcl_add(t->b, F32(t, 300), hoisted));
  tfcl_listing_text listed = {.arena = &t->arena}, built = listed;
  int64_t kernels = tfcl_counter_value(TFCL_KERNELS_BUILT);
  assert_ok(tfcl_make_executable(t->device, &t->b->graph, t->sizes, &listed, NULL));
  assert_int_equal(tfcl_counter_value(TFCL_KERNELS_BUILT), kernels);
  assert_true(listed.graphs.count == 2 && listed.sources.count == 2);
  assert_true(strstr(listed.graphs.at[0], "exp") && !strstr(listed.graphs.at[1], "exp"));

  tfcl_executable *executable;
  assert_ok(tfcl_make_executable(t->device, &t->b->graph, t->sizes, &built, &executable));
  tfcl_release(executable);
  assert_int_equal(tfcl_counter_value(TFCL_KERNELS_BUILT), kernels + 2);
  assert_true(built.graphs.count == 2 && built.sources.count == 2);
  for (int i = 0; i < 2; i++) {
    assert_string_equal(built.graphs.at[i], listed.graphs.at[i]);
    assert_string_equal(built.sources.at[i], listed.sources.at[i]);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LITERAL(the_least_recently_used_entry_is_evicted_first),
      LITERAL(large_executables_count_by_their_bytes),
      LITERAL(entries_are_evicted_with_the_last_member_of_their_group),
      LITERAL(one_thread_creates_an_executable_without_holding_the_lock),
      LITERAL(a_kernel_is_built_once_and_released_with_its_last_user),
      LITERAL(an_interrupted_build_can_be_tried_again),
      LITERAL(a_listing_has_the_hoisted_part_and_is_the_same_without_building),
      LITERAL(later_work_stays_behind_a_run_whose_kernel_is_unbuilt),
      LITERAL(many_kernels_share_a_program),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
