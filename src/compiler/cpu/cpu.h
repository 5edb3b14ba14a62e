// cpu.h: the cpu schedule: for loop nests, for dots, and for a fused Winograd convolution.
#pragma once

#include "compiler/codegen/emit.h"

void tfcl_schedule_cpu(tfcl_emitter *e);
void tfcl_schedule_cpu_dot(tfcl_emitter *e);
const char *tfcl_winograd_conv_text(tfcl_emitter *e, tfcl_value x);

// How a register tile reads an operand: the address space, a pointer, its stride along K, and the
// offset of row `r` or of vector `v`. These may hold placeholders, for the caller to expand.
typedef struct {
  const char *space, *start, *step, *offset;
} tfcl_tile_operand;

const char *tfcl_register_tile_text(tfcl_emitter *e, tfcl_dtype dtype, int width, int tile_m,
                                    int vectors, tfcl_tile_operand a, tfcl_tile_operand b);

extern const char tfcl_accumulate_cl[];
