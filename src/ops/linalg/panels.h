// panels.h: the parts of blocked factorizations and solves. Each is a loop over *panels*, a few
// rows of the result at a time, which block kernels compute from the panels before them.
//
// Tensors are stacks. A tile is [rows, columns], or for a *group* of small matrices
// [rows, columns, group], so that each lane of a vector has a matrix of its own.
#pragma once

#include "ops/lib/pair_kernel.h"
#include "ops/linalg/stacks.h"

// The side of the square tiles for the matrices `a`, and how many of them make a group.
typedef struct {
  int64_t side, group;
} tfcl_matrix_tiling;

tfcl_matrix_tiling tfcl_tile_matrices(tfcl_complex a);

// How many of the `size` int32 indices from `start` on are below `end`.
static inline tfcl_value tfcl_count_from(tfcl_builder *b, tfcl_value start, tfcl_value end,
                                         int64_t size) {
  return tfcl_min(b, tfcl_sub(b, end, start), tfcl_integer(b, TFCL_I32, size));
}

// Starts a loop over the panels of `rows`, and sets the int32 `start` of the current one.
tfcl_loop tfcl_begin_panels(tfcl_builder *b, int64_t rows, int64_t height, tfcl_value *start);

// Carries matrices of the type and shape of `like`, with rows added up to a whole panel. Each
// iteration sets a panel, which gives the new matrices. Rows that are not set yet are zero if the
// panels are so low that tfcl_subtract_product() would read them.
tfcl_carried_pair tfcl_carry_panels(tfcl_builder *b, tfcl_loop *loop, tfcl_complex like,
                                    int64_t height);
tfcl_complex tfcl_set_panel(tfcl_builder *b, tfcl_loop *loop, tfcl_carried_pair matrices,
                            tfcl_value start, tfcl_complex panel);
tfcl_complex tfcl_final_panels(tfcl_builder *b, const tfcl_loop *loop, tfcl_carried_pair matrices,
                               int64_t rows);

// The most columns that a tile of a panel has.
static inline int64_t tfcl_panel_width(tfcl_complex a) {
  return tfcl_element_bytes(a) > 8 ? 32 : 64;
}

// A block kernel whose grid is [groups, tiles down, tiles across].
typedef struct {
  tfcl_pair_kernel *kernel;
  tfcl_builder *outer, *body;  // The kernel's.
  int64_t batch, group;
} tfcl_panel_kernel;

tfcl_panel_kernel tfcl_begin_panel_kernel(tfcl_builder *b, const char *name, int64_t batch,
                                          int64_t group);

// The first column of the current tile.
tfcl_value tfcl_first_column(tfcl_panel_kernel *k, int64_t width);

// Adds the kernel, and replaces each of `tiles` by its tensor of `rows` and `columns`. Along an
// axis where a tile is smaller than the first, it has one element.
void tfcl_end_panel_kernel(tfcl_panel_kernel *k, tfcl_complex *tiles, int count, int64_t rows,
                           int64_t columns);

typedef enum { TFCL_DENSE, TFCL_LOWER_BANDS, TFCL_UPPER_BANDS } tfcl_storage;

// Matrices of the outer graph, or their adjoints, from a row and a column on. Those are scalars of
// the body, or null for 0.
typedef struct {
  tfcl_complex matrices;
  bool adjoint;
  tfcl_value row, column;
  // A triangle's bands are stored as rows, the highest first. Each element keeps its row's index.
  tfcl_storage storage;
} tfcl_submatrix;

// Its first tile, with zeros outside the matrices.
tfcl_complex tfcl_load_submatrix(tfcl_panel_kernel *k, tfcl_submatrix m, int64_t rows,
                                 int64_t columns);

// How much of a product's depth is taken at a time, for a tile with so many columns.
static inline int64_t tfcl_product_step(int64_t columns) { return columns == 1 ? 64 : 32; }

// tile - lhs rhs, over `depth` rounded up to a multiple of that step. Not for groups.
tfcl_complex tfcl_subtract_product(tfcl_panel_kernel *k, tfcl_complex tile, tfcl_submatrix lhs,
                                   tfcl_submatrix rhs, tfcl_value depth);

// A loop that eliminates the first `count` rows of a tile, a strip of rows at a time.
typedef struct {
  tfcl_complex strip;  // The current one.
  tfcl_value first;    // Its first row.
  tfcl_loop loop;
  tfcl_carried_pair strips;
  tfcl_value index;
  bool downwards;
} tfcl_elimination;

tfcl_elimination tfcl_begin_elimination(tfcl_builder *b, tfcl_complex tile, tfcl_value count,
                                        int64_t height, bool downwards);

// Each iteration replaces its strip by `strip`, and subtracts `coefficients` times that from the
// rows that are yet to come. Returns the final tile.
tfcl_complex tfcl_end_elimination(tfcl_builder *b, tfcl_elimination *e, tfcl_complex strip,
                                  tfcl_complex coefficients);

// The height of strips with which dots do most of the work. Each is then eliminated row by row.
int64_t tfcl_strip_height(tfcl_value tile);

// Solves for the first `count` rows of `tile` with the lower or the upper triangle of `a`.
tfcl_complex tfcl_solve_tile(tfcl_panel_kernel *k, tfcl_submatrix a, tfcl_complex tile,
                             tfcl_value count, bool lower, bool unit_diagonal);
