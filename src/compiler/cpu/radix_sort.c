// radix_sort.c: each task sorts one run by the four bytes of its keys, least significant first. The
// passes go back and forth between scratch memory and the result.
#include "compiler/codegen/unfusible.h"
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/tile_config.h"

enum { DIGITS = 4, RADIX = 256, TASK_ENTRIES = 8192 };

int64_t tfcl_radix_sort_capacity(const tfcl_target *target) {
  return tfcl_power_of_two_from(tfcl_cache_budget(target) / (int64_t)sizeof(uint64_t) + 1) / 2;
}

// Where the count for this digit of the entry is.
static tfcl_expr bucket_of(tfcl_kernel_builder *k, tfcl_expr entry, int digit) {
  tfcl_expr shifted = OP(SHR, entry, tfcl_k_number(k, TFCL_U64, 32 + 8 * digit));
  return ADD(OP(AND, CONVERT(shifted, k->index_type), RADIX - 1), (int64_t)digit * RADIX);
}

// Returns the count from before.
static tfcl_expr increment(tfcl_kernel_builder *k, tfcl_expr counts, tfcl_expr bucket) {
  tfcl_expr count = LOAD(counts, bucket, 1);
  STORE(counts, bucket, ADD(count, 1));
  return count;
}

// Sets each bucket's count to where its first entry goes, and for each digit whether all agree in
// it.
static void find_starts(tfcl_kernel_builder *k, tfcl_expr counts, tfcl_expr agreed,
                        tfcl_expr entries, tfcl_expr length) {
  FOR (i, 0, (int64_t)DIGITS * RADIX, 1) STORE(counts, i, INT(0));
  FOR (i, 0, length, 1)
    for (int digit = 0; digit < DIGITS; digit++)
      increment(k, counts, bucket_of(k, LOAD(entries, i, 1), digit));
  for (int digit = 0; digit < DIGITS; digit++)
    STORE(agreed, digit, OP(EQ, LOAD(counts, bucket_of(k, LOAD(entries, 0, 1), digit), 1), length));
  FOR (first, 0, (int64_t)DIGITS * RADIX, RADIX) {
    VARIABLE(total, 0);
    FOR (i, first, ADD(first, RADIX), 1) {
      tfcl_expr before = GET(total);
      SET(total, ADD(before, LOAD(counts, i, 1)));
      STORE(counts, i, before);
    }
  }
}

void tfcl_schedule_radix_sort(tfcl_kernel_builder *k, tfcl_value x) {
  LET(counts, tfcl_k_private(k, k->index_type, (int64_t)DIGITS * RADIX));
  LET(agreed, tfcl_k_private(k, TFCL_BOOL, DIGITS));
  LET(spare, tfcl_k_local(k, TFCL_U64, tfcl_radix_sort_capacity(k->target)));
  FOR_EACH (index, tfcl_run_count(x), tfcl_ceil_div(TASK_ENTRIES, x->sort.run)) {
    tfcl_sort_run run = tfcl_locate_run(k, x, index);
    tfcl_expr in = OFFSET(OPERAND(0), run.start), out = OFFSET(OPERAND(1), run.start);
    find_starts(k, counts, agreed, in, run.length);
    for (int digit = 0; digit < DIGITS; digit++) {
      tfcl_expr to = digit % 2 ? out : spare;
      // Small keys agree in their high bytes, and then the pass only copies.
      LET(agree, LOAD(agreed, digit, 1));
      IF (agree)
        FOR (i, 0, run.length, 1) STORE(to, i, LOAD(in, i, 1));
      IF (NOT(agree)) {
        FOR (i, 0, run.length, 1) {
          LET(entry, LOAD(in, i, 1));
          STORE(to, increment(k, counts, bucket_of(k, entry, digit)), entry);
        }
      }
      in = to;
    }
  }
}
