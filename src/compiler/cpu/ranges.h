// ranges.h: how a task iterates over a range of flattened loop positions.
//
// A range over the loops of one kind consists of runs, in each of which only the innermost loop
// advances. A run computes the outer counters once, and has a vector loop and a remainder loop. If
// the remainder is known, it is one more vector, which is shifted back to end with the run.
#pragma once

#include "compiler/codegen/emit.h"

typedef struct {
  tfcl_loop_kind kind;
  tfcl_expr from, to;  // It is not empty.
  bool whole;          // It is known to cut no run.
  int64_t granule;     // If not 0, each bound is a multiple of this, or the end of all loops.

  // In a run: the position of its counter's 0, and that counter's range.
  tfcl_expr base, low, high;
  tfcl_expr offset;  // How far the current position is from `from`.
} tfcl_range;

// Loops over the runs. Sets the outer counters of `at`, and its innermost one to the run's start.
#define FOR_RUNS(e, at, range)                                                 \
  for (tfcl_expr TFCL_PASTE(run_, range) = tfcl_open_runs(e, &(at), &(range)); \
       TFCL_PASTE(run_, range); TFCL_PASTE(run_, range) = tfcl_k_end((e)->k))
tfcl_expr tfcl_open_runs(tfcl_emitter *e, tfcl_iteration *at, tfcl_range *range);

// Loops over one run, in vectors of at most `widest`. The body is built once for each width.
#define SWEEP(e, at, range, widest)                                         \
  for (tfcl_sweep TFCL_PASTE(sweep_, range) = {e, &(at), &(range), widest}; \
       tfcl_next_sweep(&TFCL_PASTE(sweep_, range));)

typedef struct {
  tfcl_emitter *e;
  tfcl_iteration *at;
  tfcl_range *range;
  int width;       // Of the next loop, or 0 after the last.
  tfcl_expr next;  // Where that loop starts, or null before the first.
  int64_t rest;    // The iterations after the vector loop that are left, or -1 if not known.
  tfcl_iteration outer;
} tfcl_sweep;

bool tfcl_next_sweep(tfcl_sweep *sweep);

// Makes `at` the vector for the `count` iterations from `first` on. It may start earlier. If there
// is no room for that, it has fewer of them. Returns how many.
int tfcl_place_vector(tfcl_emitter *e, tfcl_iteration *at, int loop, tfcl_expr first, int count);

// Whether the widths of vectors may depend on static sizes, without changing any result's bits.
bool tfcl_may_choose_widths(const tfcl_emitter *e);
