// block.h: builds block kernels. A block kernel is a KERNEL node with a tile program in place of
// source. The program's body runs once for each position in a grid, and gives one tile of each
// output. So each element has one writer, and a body cannot reach outside its buffers.
//
// A body is a graph of its own. Its *tiles* have small shapes that do not depend on the inputs'
// sizes, and are made by views, elementwise primitives, reductions, dots and counted loops. Its
// *tensors* are the operands of LOADs: parameters, and views or elementwise functions of those.
// Elementwise work may be repeated for each element that uses it, unless it is behind a barrier.
#pragma once

#include "ir/control.h"

enum { TFCL_MAX_TILE = 1 << 20 };  // Elements.

tfcl_value tfcl_program_id(tfcl_builder *b, int64_t axis);
tfcl_value tfcl_run_time_size(tfcl_builder *b, int64_t size);

// The integers from `start` on, as a vector of `count`.
tfcl_value tfcl_index_tile(tfcl_builder *b, tfcl_value start, int64_t count);

// A tile of `tensor`, with an integer tile of indices for each axis. The result has the axes of the
// first, then those of the second, and so on. A vector of consecutive integers loads fastest.
tfcl_value tfcl_load_tile(tfcl_builder *b, tfcl_value tensor, const tfcl_value *indices);

// How many tiles of `size` cover an int32 scalar `length`.
tfcl_value tfcl_count_tiles(tfcl_builder *b, tfcl_value length, int64_t size);

// Starts a loop of `count` iterations, an int32 scalar, and sets its int32 `counter`. The caller
// carries values as in any loop.
tfcl_loop tfcl_begin_tile_loop(tfcl_builder *b, tfcl_value count, tfcl_value *counter);
void tfcl_end_tile_loop(tfcl_builder *b, tfcl_loop *loop);

// Per node of a body: whether it is a tile that a result needs.
bool *tfcl_find_tiles(tfcl_arena *arena, const tfcl_graph *body);

// Records an error in `body` if its nodes from number `first` on cannot be tiles.
void tfcl_check_tiles(tfcl_builder *body, int first);

// Adds a configuration, whose program is the graph of `body`. Each output has the `extents` along
// the grid's axes, unless its tile has one element there and the grid's has `steps`: then it has
// one per tile. Its other sizes are its tile's. Errors go to `body`.
void tfcl_add_program(tfcl_custom *custom, tfcl_builder *body, const tfcl_shape *extents,
                      const tfcl_shape *steps);

// Adds the kernel's node, and sets `outputs`. The bodies' parameters are the `inputs`.
void tfcl_add_block_kernel(tfcl_builder *b, tfcl_custom *custom, tfcl_values inputs,
                           tfcl_value *outputs);
