// winograd.c: the Cook-Toom construction. A and G evaluate a polynomial at each point, the last of
// which is infinity, and B has the numerators of Lagrange's basis.
#include "ir/winograd.h"

#include <math.h>

static double point_value(const tfcl_winograd_attrs *tile, int64_t point) {
  // These five points are nearer to 1 than the usual +-1 and +-2, and round several times less.
  static const double three[] = {0, 1, -1}, five[] = {0, 0.625, -0.625, 1.5, -1.5};
  return (tile->points == TFCL_MIN_POINTS ? three : five)[point];
}

double tfcl_winograd_weight(const tfcl_winograd_attrs *tile, int64_t point, int64_t column) {
  int64_t finite = tile->points - 1;
  double numerator[TFCL_MAX_POINTS] = {1}, denominator = 1;
  for (int64_t other = 0; other < finite; other++) {
    if (other == point) continue;
    for (int64_t i = finite; i >= 0; i--)
      numerator[i] = (i ? numerator[i - 1] : 0) - point_value(tile, other) * numerator[i];
    if (point < finite) denominator *= point_value(tile, point) - point_value(tile, other);
  }
  if (tile->side == tile->points) return numerator[column];
  if (point == finite) return column == tile->side - 1;
  return pow(point_value(tile, point), (double)column) / (tile->side == 3 ? denominator : 1);
}

tfcl_shape tfcl_winograd_shape(const tfcl_winograd_attrs *tile, const tfcl_shape *image) {
  int64_t tiles = tfcl_elements(&TFCL_SHAPE(image->dims[0], tile->count[0], tile->count[1]));
  return TFCL_SHAPE(tile->points * tile->points, tiles, image->dims[3]);
}
