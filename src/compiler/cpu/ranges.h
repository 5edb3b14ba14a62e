// ranges.h: how a work-item of the cpu schedule visits a range of positions.
//
// A range over the loops of one role falls into runs, in each of which only the innermost loop
// moves. Positions are unravelled once per run, and within a run whole vectors come first.
#pragma once

#include "compiler/codegen/emit.h"

typedef struct {
  tfcl_loop_kind role;
  const char *name;  // The range is from `<name>_from` to `<name>_to`, which the caller declares.
  int64_t granule;   // Both are multiples of this, or the end of the loops. 0: the range is whole.
  int strip;         // If set, the range has whole runs, and visits this much of each in turn.
} tfcl_range;

// Makes the kernel `count` tasks, which templates/deal.cl shares among the cores.
void tfcl_declare_tasks(tfcl_emitter *e, int64_t count);

// Opens the loop over the runs, for tfcl_close_scope() to end.
void tfcl_open_runs(tfcl_emitter *e, tfcl_range range);

// Writes the loops over one run, and `visit` inside them: for vectors of `width`, then for the
// rest.
void tfcl_sweep_run(tfcl_emitter *e, tfcl_range range, int width,
                    void (*visit)(tfcl_emitter *, const void *), const void *context);

// Both of the above.
void tfcl_sweep(tfcl_emitter *e, tfcl_range range, int width,
                void (*visit)(tfcl_emitter *, const void *), const void *context);

// Inside a sweep: how far the current position is from the start of the range.
const char *tfcl_range_offset(tfcl_emitter *e, tfcl_range range);

// The vector width that suits the innermost loop of `role`: `widest` or less.
int tfcl_sweep_width(const tfcl_emitter *e, tfcl_loop_kind role, int widest);

// Near `wanted`, a length for ranges over `role` that cuts few runs and no vectors.
int64_t tfcl_range_length(const tfcl_nest *body, tfcl_loop_kind role, int64_t wanted,
                          int64_t multiple);
