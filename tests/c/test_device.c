// test_device.c: memory, copies and builds.
#include <string.h>

#include "device/driver.h"
#include "harness.h"
#include "host.h"

static void addresses_take_offsets_and_cannot_be_read(void **state) {
  test *t = *state;
  char *block, text[] = "abcdefgh", back[sizeof text] = {0};
  assert_ok(tfcl_alloc(t->device, 64, (void **)&block));
  assert_ok(tfcl_upload(block + 3, text, 8));
  text[0] = 'X';  // The upload has taken its copy.
  assert_ok(tfcl_copy(block + 40, block + 3, 8));
  assert_ok(tfcl_fill(block + 46, "-", 1, 2));
  assert_ok(tfcl_download(back, block + 40, 8));
  assert_string_equal(back, "abcdef--");
  assert_fails(tfcl_download(back, block + 60, 8), TFCL_INTERNAL, "not device memory");
  assert_true(is_readable(text) && !is_readable(block));
  tfcl_free(block);
  assert_int_equal(tfcl_allocated_bytes(t->device), 0);
}

static void zero_copy_transfers_keep_queue_order(void **state) {
  test *t = *state;
  char *block, back[5] = {0};
  assert_ok(tfcl_alloc(t->device, TFCL_HUGE_PAGE, (void **)&block));
  assert_ok(tfcl_finish(t->device));
  int64_t commands = t->device->driver->enqueued;
  assert_ok(tfcl_upload(block, "abcd", 4));
  assert_ok(tfcl_download(back, block, 4));
  assert_string_equal(back, "abcd");
  void *huge_page = tfcl_alloc_huge_pages(TFCL_HUGE_PAGE);  // Only those are shared with a CPU.
  if (huge_page && t->device->driver->is_cpu)
    assert_int_equal(t->device->driver->enqueued, commands);
  tfcl_free_aligned(huge_page);

  assert_ok(tfcl_copy(block + 100, block, 4));  // It is too small to start by itself.
  assert_ok(tfcl_upload(block, "wxyz", 4));
  assert_ok(tfcl_copy(block + 102, block + 2, 2));
  assert_ok(tfcl_download(back, block + 100, 4));
  assert_string_equal(back, "abyz");
  tfcl_free(block);
}

static void too_large_an_allocation_names_the_sizes(void **state) {
  test *t = *state;
  void *block;
  t->device->target.max_allocation = 1000;
  assert_fails(tfcl_alloc(t->device, 1001, &block), TFCL_RESOURCE_EXHAUSTED, "1001 bytes");
  assert_int_equal(tfcl_allocated_bytes(t->device), 0);
}

static void a_build_error_carries_the_drivers_log(void **state) {
  test *t = *state;
  tfcl_kernel_source broken = {"broken", "__kernel void broken(void) { no_such_thing = 1; }",
                               "broken"};
  tfcl_shared_kernel *kernel = NULL;
  assert_fails(tfcl_get_kernels(t->device, &broken, 1, &kernel, &(tfcl_kernel_origins){0}),
               TFCL_INTERNAL, "no_such_thing");
  tfcl_unref_kernel(kernel);
}

static void lazy_memory_is_committed_at_its_first_use(void **state) {
  test *t = *state;
  int64_t before = tfcl_allocated_bytes(t->device);
  char *block = tfcl_alloc_lazily(t->device, 256), word[5];
  assert_ok(tfcl_upload(block + 8, "kept", sizeof word));
  assert_ok(tfcl_download(word, block + 8, sizeof word));
  assert_string_equal(word, "kept");
  tfcl_free(block);
  assert_int_equal(tfcl_allocated_bytes(t->device), before);
}

static void copies_on_the_device_are_counted_but_fills_are_not(void **state) {
  test *t = *state;
  char *block;
  assert_ok(tfcl_alloc(t->device, 64, (void **)&block));
  int64_t copies = tfcl_counter_value(TFCL_COPIES_ON_DEVICE);
  int64_t bytes = tfcl_counter_value(TFCL_BYTES_ON_DEVICE);
  assert_ok(tfcl_fill(block, "-", 1, 64));
  assert_ok(tfcl_upload(block, "abcd", 4));
  assert_ok(tfcl_copy(block + 32, block, 24));
  assert_int_equal(tfcl_counter_value(TFCL_COPIES_ON_DEVICE), copies + 1);
  assert_int_equal(tfcl_counter_value(TFCL_BYTES_ON_DEVICE), bytes + 24);
  tfcl_free(block);
}

static void a_horizontal_fusion_is_several_launches_and_one_enqueue(void **state) {
  test *t = *state;
  t->device->target.schedule = TFCL_SCHEDULE_CPU;
  for (int i = 0; i < 3; i++) want(t, tfcl_unary(t->b, TFCL_NEG, F32(t, 2 + i)));
  int64_t launches = tfcl_counter_value(TFCL_LAUNCHES);
  int64_t enqueues = tfcl_counter_value(TFCL_ENQUEUES);
  check(t);
  assert_int_equal(tfcl_counter_value(TFCL_LAUNCHES), launches + 3);
  assert_int_equal(tfcl_counter_value(TFCL_ENQUEUES), enqueues + 1);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      LITERAL(lazy_memory_is_committed_at_its_first_use),
      LITERAL(addresses_take_offsets_and_cannot_be_read),
      LITERAL(zero_copy_transfers_keep_queue_order),
      LITERAL(too_large_an_allocation_names_the_sizes),
      LITERAL(a_build_error_carries_the_drivers_log),
      LITERAL(copies_on_the_device_are_counted_but_fills_are_not),
      LITERAL(a_horizontal_fusion_is_several_launches_and_one_enqueue),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
