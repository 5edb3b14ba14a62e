// collectives.h: reductions and scans across work-items. All of a work-group must reach them.
//
// Each works on teams of `lanes` work-items that lie `stride` apart, both powers of two.
#pragma once

#include "compiler/kernel/notation.h"

static inline void tfcl_reuse_local_memory(tfcl_kernel_builder *k) {
  BARRIER();
  k->local_used = k->local_kept;
}

// Gives each work-item its team's total. The order is that of a butterfly, whether the values are
// exchanged by shuffles or through local memory, so both give the same bits.
tfcl_expr tfcl_all_reduce(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x, int lanes,
                          int stride);

// Gives the total of the earlier work-items of a team of adjacent ones, and sets the team's
// `total`.
tfcl_expr tfcl_exclusive_scan(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x, int lanes,
                              tfcl_expr *total);
