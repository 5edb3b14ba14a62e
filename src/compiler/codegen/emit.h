// emit.h: lowers a nest's instructions to the kernel IR. A schedule builds the loops, and calls
// these functions for their bodies. They may be called again and again, since the IR deduplicates.
#pragma once

#include "compiler/kernel/notation.h"
#include "compiler/nest/nest.h"

typedef struct {
  tfcl_kernel_builder *k;
  const tfcl_nest *nest;
  tfcl_expr *bound;    // Per instruction: a value that the schedule gives in its place, or null.
  tfcl_expr *numbers;  // Per instruction: its immediate and each term's scale, once they are made.
  // If not null, this reads what a block kernel has computed: the operands from `first_tile` on.
  tfcl_expr (*read_tile)(void *context, tfcl_value x, tfcl_expr index, int width, tfcl_expr mask);
  void *context;
  int first_tile;
} tfcl_emitter;

// One iteration of the nest, or `width` consecutive iterations of `vector_loop`.
typedef struct {
  tfcl_expr counters[TFCL_MAX_LOOPS];
  int width, vector_loop;
  int overlap;     // How many of the first lanes repeat earlier iterations, and mean nothing.
  tfcl_expr mask;  // Unless it is null or true, nothing is stored, and values mean nothing.
} tfcl_iteration;

// emit.c: values.

tfcl_emitter tfcl_new_emitter(tfcl_kernel_builder *k, const tfcl_nest *nest);
tfcl_expr tfcl_extent_of(tfcl_emitter *e, int loop);

// Sets the counters of the loops in the bit mask from their row-major position.
void tfcl_unravel(tfcl_emitter *e, tfcl_iteration *at, uint32_t loops, tfcl_expr position);

// Likewise for all loops of a kind. With a `width` above 1, the innermost becomes the vector loop.
void tfcl_place(tfcl_emitter *e, tfcl_iteration *at, tfcl_loop_kind kind, tfcl_expr position,
                int width);

// The element that `instr` gives, with the iteration's width.
tfcl_expr tfcl_evaluate(tfcl_emitter *e, const tfcl_iteration *at, int instr);

// For a SCATTER: the index of the row that update number `update` goes to.
tfcl_expr tfcl_scatter_row(tfcl_emitter *e, tfcl_expr update);

// The value of an index, in the iteration's first lane.
tfcl_expr tfcl_evaluate_index(tfcl_emitter *e, tfcl_iteration at, int index);

// For an index that is affine in the loop counters: one loop's stride.
tfcl_expr tfcl_stride_of(tfcl_emitter *e, int index, int loop);

// Whether the lanes of `index` are every other element, which a CPU reaches with whole vectors.
bool tfcl_alternates(const tfcl_emitter *e, const tfcl_iteration *at, int index);

// passes.c: the passes over the reduction loops. The epilogue counts as pass `nest->passes`.

// The reductions that a pass computes.
tfcl_ints tfcl_accumulators_of(const tfcl_nest *nest, int pass);

tfcl_ints tfcl_loads_of_pass(const tfcl_nest *nest, int pass);

// The loads of an elementwise nest that are strided along its innermost loop, and contiguous along
// the loop `across`. There are none unless both loops have a minimum extent.
enum { TFCL_MIN_TRANSPOSED_EXTENT = 16, TFCL_MAX_TRANSPOSED_LOADS = 4 };
typedef struct {
  tfcl_ints loads;
  int across;
} tfcl_transposed_loads;
tfcl_transposed_loads tfcl_find_transposed_loads(const tfcl_nest *nest);

// Issues the loads now, so that they are in flight together, and before their values are needed.
void tfcl_fetch(tfcl_emitter *e, const tfcl_iteration *at, const tfcl_ints *loads);

// These access only the iteration's own lanes, the first of which is at `index`.
tfcl_expr tfcl_load_lanes(tfcl_kernel_builder *k, const tfcl_iteration *at, tfcl_expr pointer,
                          tfcl_expr index);
void tfcl_store_lanes(tfcl_kernel_builder *k, const tfcl_iteration *at, tfcl_expr pointer,
                      tfcl_expr index, tfcl_expr value);

void tfcl_emit_stores(tfcl_emitter *e, const tfcl_iteration *at, int pass);

// Prefetches what the loads, or the stores, will access `ahead` iterations of `loop` from now.
void tfcl_prefetch_loads(tfcl_emitter *e, tfcl_iteration at, const tfcl_ints *loads, int loop,
                         int ahead);
void tfcl_prefetch_stores(tfcl_emitter *e, tfcl_iteration at, int loop, int ahead);

typedef struct {
  tfcl_expr from, to;
} tfcl_interval;

// Sets the counter of the split loop, and returns that split's part of the reduction loops.
tfcl_interval tfcl_place_split(tfcl_emitter *e, tfcl_iteration *at, tfcl_expr split);

// For a dot: likewise, from the combined index of the split and the batch, whose counters it sets.
tfcl_interval tfcl_place_batch(tfcl_emitter *e, tfcl_iteration *at, tfcl_expr batch_split);
