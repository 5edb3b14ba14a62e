// stablehlo.c: a libFuzzer target. Whatever the reader takes is also lowered and compiled.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/compile.h"
#include "stablehlo/module.h"

enum { MOST_NODES_COMPILED = 500 };

typedef struct {
  const uint8_t *bytes;
  size_t length;
} input;

static tfcl_status read_and_compile(tfcl_arena *arena, void *context) {
  const input *in = context;
  char *text = memcpy(tfcl_arena_alloc(arena, in->length + 1, 1), in->bytes, in->length);
  tfcl_module module;
  tfcl_builder b = tfcl_new_builder(arena);
  if (tfcl_record_status(&b, tfcl_read_module(arena, text, in->length, &module))) {
    tfcl_value *outputs = TFCL_NEW(arena, tfcl_value, module.outputs.count);
    tfcl_lower_module(&b, &module, tfcl_add_module_params(&b, &module), outputs, NULL);
    for (int k = 0; k < module.outputs.count; k++)
      tfcl_add_result(&b, outputs[k], TFCL_TO_DEVICE, 0);
  }
  if (b.error && !tfcl_starts_with(b.error, "line ")) abort();
  if (b.error || b.graph.nodes.count > MOST_NODES_COMPILED) return TFCL_OK;
  tfcl_target target = {
      in->length % 2 ? TFCL_SCHEDULE_CPU : TFCL_SCHEDULE_GPU, 4, 8, 256, 1 << 16, 1 << 30, true};
  return tfcl_compile(arena, arena, &b.graph, &target, TFCL_STATIC_SHAPES, &(tfcl_plan){0},
                      &(tfcl_listing){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  tfcl_status_free(tfcl_with_arena(read_and_compile, &(input){bytes, length}));
  return 0;
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);

// The run of digits, or of a name's characters, at a random place.
static input random_word(input text, bool digits, unsigned *seed) {
  int (*belongs)(int) = digits ? isdigit : isalpha;
  size_t from = rand_r(seed) % text.length, to;
  while (from < text.length && !belongs(text.bytes[from])) from++;
  while (from && (belongs(text.bytes[from - 1]) || text.bytes[from - 1] == '_')) from--;
  for (to = from; to < text.length && (belongs(text.bytes[to]) || text.bytes[to] == '_');) to++;
  return (input){text.bytes + from, to - from};
}

static input replacement(input text, bool digits, unsigned *seed) {
  static const char *const numbers[] = {"0",  "1",  "2",  "3",     "8",         "16",
                                        "32", "64", "-1", "46341", "2147483647"};
  const char *number = numbers[rand_r(seed) % TFCL_COUNT(numbers)];
  return digits ? (input){(const uint8_t *)number, strlen(number)} : random_word(text, false, seed);
}

// Changed bytes seldom get past the reader. So mostly this replaces a word: once, or everywhere,
// which keeps the types in agreement.
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed) {
  uint8_t *made = length && rand_r(&seed) % 3 ? malloc(room) : NULL;
  if (!made) return LLVMFuzzerMutate(bytes, length, room);
  bool digits = rand_r(&seed) % 3, everywhere = rand_r(&seed) % 2;
  input text = {bytes, length}, old = random_word(text, digits, &seed),
        new = replacement(text, digits, &seed);
  bool sized = digits && old.bytes + old.length < bytes + length && old.bytes[old.length] == 'x';
  size_t count = 0, span = old.length + sized;
  for (size_t at = 0; at < length;) {
    bool found = old.length &&
                 (everywhere ? span <= length - at && memcmp(bytes + at, old.bytes, span) == 0 &&
                                   !(digits && at &&
                                     (isdigit(bytes[at - 1]) || strchr("if%", bytes[at - 1])))
                             : bytes + at == old.bytes);
    input piece = found ? new : (input){bytes + at, 1};
    if (count + piece.length > room) break;
    memcpy(made + count, piece.bytes, piece.length);
    count += piece.length, at += found ? old.length : 1;
  }
  memcpy(bytes, made, count);
  free(made);
  return count;
}
