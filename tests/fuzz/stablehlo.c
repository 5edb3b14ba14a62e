// stablehlo.c: a libFuzzer target. Every module that parses is also lowered and compiled.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/compile.h"
#include "stablehlo/module.h"

enum { MAX_COMPILED_NODES = 500 };

typedef struct {
  const uint8_t *bytes;
  size_t length;
} byte_span;

static tfcl_status parse_and_compile(tfcl_arena *arena, const uint8_t *bytes, size_t length) {
  char *text = memcpy(tfcl_arena_alloc(arena, length + 1, 1), bytes, length);
  tfcl_module module;
  tfcl_builder b = tfcl_new_builder(arena);
  if (tfcl_record_status(&b, tfcl_read_module(arena, text, length, &module)))
    tfcl_build_module(&b, &module, NULL);
  if (b.error && !tfcl_starts_with(b.error, "line ")) abort();
  if (b.error || b.graph.nodes.count > MAX_COMPILED_NODES) return TFCL_OK;
  tfcl_target target = {
      length % 2 ? TFCL_SCHEDULE_CPU : TFCL_SCHEDULE_GPU, 4, 8, 256, 1 << 16, 1 << 30, true};
  return tfcl_compile(arena, arena, &b.graph, &target, TFCL_STATIC_SHAPES, &(tfcl_plan){0},
                      &(tfcl_listing){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  tfcl_status_free(TFCL_WITH_ARENA(parse_and_compile, bytes, length));
  return 0;
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t capacity);

// Returns the run of digits, or of letters, at a random position.
static byte_span random_word(byte_span text, bool digits, unsigned *seed) {
  int (*matches)(int) = digits ? isdigit : isalpha;
  size_t from = rand_r(seed) % text.length, to;
  while (from < text.length && !matches(text.bytes[from])) from++;
  while (from && (matches(text.bytes[from - 1]) || text.bytes[from - 1] == '_')) from--;
  for (to = from; to < text.length && (matches(text.bytes[to]) || text.bytes[to] == '_');) to++;
  return (byte_span){text.bytes + from, to - from};
}

static byte_span replacement(byte_span text, bool digits, unsigned *seed) {
  static const char *const numbers[] = {"0",
                                        "1",
                                        "2",
                                        "3",
                                        "8",
                                        "16",
                                        "32",
                                        "64",
                                        "-1",
                                        "46341",
                                        "2147483647",
                                        "2147483648",
                                        "4294967297",
                                        "1048576",
                                        "1099511627776",
                                        "9223372036854775807"};
  const char *number = numbers[rand_r(seed) % TFCL_COUNT(numbers)];
  return digits ? (byte_span){(const uint8_t *)number, strlen(number)}
                : random_word(text, false, seed);
}

// Random byte changes seldom parse. So this usually replaces one word or number, either once or
// everywhere, which keeps the types consistent.
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t capacity, unsigned seed) {
  uint8_t *mutated = length && rand_r(&seed) % 3 ? malloc(capacity) : NULL;
  if (!mutated) return LLVMFuzzerMutate(bytes, length, capacity);
  bool digits = rand_r(&seed) % 3, everywhere = rand_r(&seed) % 2;
  byte_span text = {bytes, length}, old = random_word(text, digits, &seed),
            new = replacement(text, digits, &seed);
  bool is_dim = digits && old.bytes + old.length < bytes + length && old.bytes[old.length] == 'x';
  size_t count = 0, span = old.length + is_dim;
  for (size_t at = 0; at < length;) {
    bool found = old.length &&
                 (everywhere ? span <= length - at && memcmp(bytes + at, old.bytes, span) == 0 &&
                                   !(digits && at &&
                                     (isdigit(bytes[at - 1]) || strchr("if%", bytes[at - 1])))
                             : bytes + at == old.bytes);
    byte_span piece = found ? new : (byte_span){bytes + at, 1};
    if (count + piece.length > capacity) break;
    memcpy(mutated + count, piece.bytes, piece.length);
    count += piece.length, at += found ? old.length : 1;
  }
  memcpy(bytes, mutated, count);
  free(mutated);
  return count;
}
