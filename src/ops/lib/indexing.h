// indexing.h: gathers, scatters, dynamic padding and argsort. An out-of-range index reads zeros and
// writes nothing; an op for which that is an error asserts it.
#pragma once

#include "ops/lib/formula.h"

// Gathers slices of `x` along `axis`, like tf.gather with `batch` as batch_dims.
tfcl_value tfcl_take(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis,
                     int64_t batch);

// Scatters the slices of `updates`, or one scalar, into the first axis of `x`, combining in order.
tfcl_value tfcl_put(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                    tfcl_value updates);

// The same for indices of which more is known, which spares a GPU sorting them.
tfcl_value tfcl_put_with(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                         tfcl_value updates, tfcl_duplicates duplicates);

// tfcl_take(), with an assertion that the indices are in range.
tfcl_value tfcl_take_checked(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis,
                             int64_t batch);

// GatherNd and ScatterNd: the last axis of `indices` holds coordinates into the leading axes of
// `x`. Both assert that those are in range, unless the op's `bad_indices_policy` is IGNORE.
tfcl_value tfcl_take_nd(tfcl_builder *b, const tfcl_args *args, tfcl_value x, tfcl_value indices);
tfcl_value tfcl_put_nd(tfcl_builder *b, const tfcl_args *args, tfcl_opcode combiner, tfcl_value x,
                       tfcl_value indices, tfcl_value updates);

// The gradient of tfcl_take(), for a vector of indices into an axis of length `size`.
tfcl_value tfcl_take_grad(tfcl_builder *b, tfcl_value dy, tfcl_value indices, int64_t axis,
                          int64_t size);

// The positions of the true elements of the vector `mask`, which has `count` of them.
tfcl_value tfcl_true_positions(tfcl_builder *b, tfcl_value mask, int64_t count);

// The first `count` indices of a stable sort of each row of the matrix `x`.
tfcl_value tfcl_argsort(tfcl_builder *b, tfcl_value x, bool descending, int64_t count);

// tfcl_pad() with a run-time scalar per axis instead of `pad.low`. All of `x` must fit in `shape`.
tfcl_value tfcl_pad_at(tfcl_builder *b, tfcl_value x, tfcl_value fill, tfcl_shape shape,
                       tfcl_pad_attrs pad, const tfcl_value *lows);
