// indexing.h: reading and writing a tensor's slices by index. An index out of range reads zeros and
// writes nothing; where that is an error, the op asserts it.
#pragma once

#include "ops/lib/formula.h"

// The slices of `x` along `axis` that `indices` name. The first `batch` axes of both belong
// together.
tfcl_value tfcl_take(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis,
                     int64_t batch);

// Folds the slices of `updates`, or one scalar, into those of `x` that `indices` name along its
// first axis, in order.
tfcl_value tfcl_put(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                    tfcl_value updates);

// tfcl_take() for an op that asserts its indices.
tfcl_value tfcl_take_checked(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis,
                             int64_t batch);

// A take and a put where the last axis of the op's `indices` holds coordinates in the first axes of
// `x`. These assert the coordinates, unless the op's `bad_indices_policy` says not to.
tfcl_value tfcl_take_nd(tfcl_builder *b, const tfcl_args *args, tfcl_value x, tfcl_value indices);
tfcl_value tfcl_put_nd(tfcl_builder *b, const tfcl_args *args, tfcl_opcode combiner, tfcl_value x,
                       tfcl_value indices, tfcl_value updates);

// The gradient of tfcl_take() with a vector of indices along an axis of `size`.
tfcl_value tfcl_take_grad(tfcl_builder *b, tfcl_value dy, tfcl_value indices, int64_t axis,
                          int64_t size);

// The positions that sort each row of the matrix `x`, the first `count` of them.
tfcl_value tfcl_argsort(tfcl_builder *b, tfcl_value x, bool descending, int64_t count);

// Like tfcl_pad(), with an integer scalar per axis in place of `pad.low`. All of `x` lands inside.
tfcl_value tfcl_pad_at(tfcl_builder *b, tfcl_value x, tfcl_value fill, tfcl_shape shape,
                       tfcl_pad_attrs pad, const tfcl_value *lows);
