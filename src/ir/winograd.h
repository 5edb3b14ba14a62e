// winograd.h: the matrices of Winograd's method (Lavin and Gray, "Fast algorithms for convolutional
// neural networks").
//
// With p points, a square of p - 2 outputs is A' [(B x B') * (G w G')] A, for p x p inputs x and a
// 3x3 filter w, where * is elementwise and ' transposes. Over channels, * becomes a matrix product.
// Each matrix has p rows, and is known by its columns, `side`: B has p, A has p - 2 and G has 3.
// TO_TILES applies one to squares that lie p - 2 apart, and FROM_TILES applies its transpose.
#pragma once

#include "ir/ir.h"

enum { TFCL_MIN_POINTS = 4, TFCL_MAX_POINTS = 6 };  // The only two.

double tfcl_winograd_weight(const tfcl_winograd_attrs *tile, int64_t point, int64_t column);

// For either primitive: the shapes at its two ends.
static inline const tfcl_shape *tfcl_winograd_image(tfcl_value x) {
  return x->op == TFCL_TO_WINOGRAD ? &x->in[0]->shape : &x->shape;
}

tfcl_shape tfcl_winograd_shape(const tfcl_winograd_attrs *tile, const tfcl_shape *image);
