// block.h: what both schedules share for block kernels. A schedule computes some tiles once and
// keeps them: dots, reductions, carried values and any that it chooses. Those are *resident*. Every
// other tile is inlined into its users, through a loop nest as in any kernel.
//
// A dot's operands and a reduction's are matrices here: see rewrite/blocks.c.
#pragma once

#include "compiler/codegen/emit.h"
#include "ir/block.h"

typedef struct tfcl_block_emitter {
  tfcl_kernel_builder *k;
  const tfcl_configuration *configuration;
  // Makes a tile resident, or runs a WHILE. The residents that it needs are there already.
  void (*compute)(struct tfcl_block_emitter *g, tfcl_value x);
  // Reads a resident at a row-major index, as tfcl_k_load() would.
  tfcl_expr (*read)(struct tfcl_block_emitter *g, tfcl_value x, tfcl_expr index, int width,
                    tfcl_expr mask);

  tfcl_unit unit;  // Of the body. A node is a `root` while it is resident.
  bool *is_tile;
  int *users;
  bool *kept;          // Per node: whether it is to be resident.
  tfcl_expr *scalars;  // Per PROGRAM_ID, SIZE and COUNTER.
  tfcl_expr position[TFCL_MAX_RANK];
  int depth;            // How many loops are open.
  const char *problem;  // Why the kernel does not fit the device, or null.
} tfcl_block_emitter;

// Set the first four members beforehand.
void tfcl_analyze_block(tfcl_block_emitter *g);
void tfcl_launch_block(tfcl_block_emitter *g, int items);

// Returns the problem, if any.
const char *tfcl_finish_block(const tfcl_block_emitter *g);

// Computes the residents that `x` needs, and `x` if it is one, as far as the open loops allow.
void tfcl_prepare_tile(tfcl_block_emitter *g, tfcl_value x);

// For a resident that is a dot, or a sum that a dot accumulates into: that dot. Otherwise null.
tfcl_value tfcl_dot_of(const tfcl_block_emitter *g, tfcl_value x);

// For such a sum, its other operand; and null for a dot.
static inline tfcl_value tfcl_initial_sums(tfcl_value x, tfcl_value dot) {
  return x == dot ? NULL : x->in[x->in[0] == dot];
}

// Whether `x` is the transpose of a whole matrix.
bool tfcl_is_matrix_transpose(tfcl_value x);

// The last size of `x` that is not 1.
int64_t tfcl_tile_columns(tfcl_value x);

// The elements of a tile, taken as a matrix.
typedef struct {
  tfcl_emitter e;
  int value;
} tfcl_tile_reader;

tfcl_tile_reader tfcl_new_tile_reader(tfcl_block_emitter *g, tfcl_value x, int64_t rows);

// A vector along a row.
tfcl_iteration tfcl_tile_iteration(tfcl_expr row, tfcl_expr column, int width);
tfcl_expr tfcl_tile_element(tfcl_tile_reader *r, tfcl_expr row, tfcl_expr column, int width);

// Stores a vector of a result at its row-major `index` in the tile, as far as the output reaches.
void tfcl_store_result(tfcl_block_emitter *g, int output, tfcl_expr index, tfcl_expr value,
                       tfcl_expr mask);

typedef struct {
  tfcl_value node;
  tfcl_expr count;
  tfcl_region region;
  // Without the condition. `current` and `final` are null if nothing uses them.
  TFCL_LIST(tfcl_carried) carried;
} tfcl_tile_loop;

// Also computes the residents that the loop needs and does not change.
tfcl_tile_loop tfcl_prepare_loop(tfcl_block_emitter *g, tfcl_value x);

// The body of this runs once, unless the loop never does. It must make each `current` resident.
#define FOR_TILES(g, loop, counter) \
  for (tfcl_expr counter = tfcl_open_loop(g, loop); counter; counter = tfcl_close_loop(g, loop))
tfcl_expr tfcl_open_loop(tfcl_block_emitter *g, const tfcl_tile_loop *loop);
tfcl_expr tfcl_close_loop(tfcl_block_emitter *g, const tfcl_tile_loop *loop);
void tfcl_set_counter(tfcl_block_emitter *g, const tfcl_tile_loop *loop, tfcl_expr counter);

static inline void tfcl_set_resident(tfcl_block_emitter *g, tfcl_value x) {
  g->unit.info[x->id].root = true;
}
