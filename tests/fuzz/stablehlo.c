// stablehlo.c: a libFuzzer target. Whatever the reader takes is also lowered and compiled.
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
  if (tfcl_adopt(&b, tfcl_read_module(arena, text, in->length, &module))) {
    tfcl_value *outputs = TFCL_NEW(arena, tfcl_value, module.outputs.count);
    tfcl_lower_module(&b, &module, tfcl_add_module_params(&b, &module), outputs, NULL);
    for (int k = 0; k < module.outputs.count; k++)
      tfcl_add_result(&b, outputs[k], TFCL_TO_DEVICE, 0);
  }
  if (b.error && !tfcl_starts_with(b.error, "line ")) abort();
  if (b.error || b.graph.nodes.count > MOST_NODES_COMPILED) return TFCL_OK;
  tfcl_target target = {
      in->length % 2 ? TFCL_SCHEDULE_CPU : TFCL_SCHEDULE_GPU, 4, 8, 256, 1 << 16, 1 << 30, true};
  return tfcl_compile(arena, arena, &b.graph, &target, TFCL_LITERAL_SIZES, &(tfcl_plan){0},
                      &(tfcl_listing){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
  tfcl_status_free(tfcl_guard(read_and_compile, &(input){bytes, length}));
  return 0;
}
