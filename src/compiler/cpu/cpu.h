// cpu.h: the cpu schedule: for loop nests, for dots, and for a fused Winograd convolution.
#pragma once

#include "compiler/codegen/emit.h"

void tfcl_schedule_cpu(tfcl_emitter *e);
void tfcl_schedule_cpu_dot(tfcl_emitter *e);
void tfcl_schedule_winograd_conv(tfcl_emitter *e, tfcl_value x);

// How a register tile reads an operand: the address space, a pointer, its stride along K, and the
// offset of row `r` or of vector `v`. These may hold placeholders, for the caller to expand.
typedef struct {
  const char *space, *start, *step, *offset;
} tfcl_tile_operand;

const char *tfcl_register_tile_text(tfcl_emitter *e, tfcl_dtype dtype, int width, int tile_m,
                                    int vectors, tfcl_tile_operand a, tfcl_tile_operand b);

extern const char tfcl_accumulate_cl[];

// ranges.c: how a task iterates over a range of flattened loop positions.
//
// A range over the loops of one kind consists of runs, in each of which only the innermost loop
// advances. A run computes the outer counters once, and has a vector loop and a remainder loop.
typedef struct {
  tfcl_loop_kind kind;
  const char *name;  // The range is from `<name>_from` to `<name>_to`, which the caller declares.
  int64_t granule;   // Both are multiples of this, or the end of the loops. 0: the full range.
  int strip;         // If not 0, the range has whole runs, and is strip-mined by this width.
} tfcl_range;

// Opens the loop over the runs, for tfcl_close_scope() to end.
void tfcl_open_runs(tfcl_emitter *e, tfcl_range range);

// Emits the vector loop of `width` and the remainder loop over one run, with `visit` as the body.
void tfcl_sweep_run(tfcl_emitter *e, tfcl_range range, int width, tfcl_writer *visit,
                    const void *context);

// Inside a sweep: how far the current position is from the start of the range.
const char *tfcl_range_offset(tfcl_emitter *e, tfcl_range range);

// The vector width that suits the innermost loop of `kind`: `widest` or less.
int tfcl_sweep_width(const tfcl_emitter *e, tfcl_loop_kind kind, int widest);

// A range length near `wanted` for the loops of `kind`, which cuts few runs and no vectors.
int64_t tfcl_range_length(const tfcl_nest *nest, tfcl_loop_kind kind, int64_t wanted,
                          int64_t multiple);
