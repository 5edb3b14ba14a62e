// philox.h: the Philox4x32-10 generator. Each counter gives a block of four words.
#pragma once

#include "compiler/kernel/notation.h"

// The block in each lane, whose counter is `offset` past the 128-bit `counter`. All are uint64.
void tfcl_philox_blocks(tfcl_kernel_builder *k, tfcl_expr key, const tfcl_expr counter[2],
                        tfcl_expr offset, tfcl_expr words[4]);

// The four words of one lane's block, as a vector.
tfcl_expr tfcl_block_in_lane(tfcl_kernel_builder *k, const tfcl_expr words[4], int lane);
