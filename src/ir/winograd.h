// winograd.h: the matrices of Winograd's method (Lavin and Gray, "Fast algorithms for convolutional
// neural networks").
//
// With p points, a tile of (p - 2)^2 outputs is A' [(B x B') * (G w G')] A, for p x p inputs x and
// a 3x3 filter w, where * is elementwise and ' transposes. Over channels, * becomes a matmul. Each
// matrix has p rows, and `side`, its column count, selects it: p for B, p - 2 for A, 3 for G.
// TO_WINOGRAD applies one to tiles that lie p - 2 apart; FROM_WINOGRAD applies its transpose.
#pragma once

#include "ir/ir.h"

enum { TFCL_MIN_POINTS = 4, TFCL_MAX_POINTS = 6 };  // No other count is supported.

double tfcl_winograd_weight(const tfcl_winograd_attrs *tile, int64_t point, int64_t column);

// The shapes on the untransformed and on the transformed side of either transform.
static inline const tfcl_shape *tfcl_winograd_image(tfcl_value x) {
  return x->op == TFCL_TO_WINOGRAD ? &x->in[0]->shape : &x->shape;
}

tfcl_shape tfcl_winograd_shape(const tfcl_winograd_attrs *tile, const tfcl_shape *image);
