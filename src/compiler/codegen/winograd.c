// winograd.c: Winograd's transforms, for either schedule. A transform applies one matrix along each
// row of a tile, and then along each column.
#include "compiler/codegen/winograd.h"

#include "compiler/codegen/unfusible.h"
#include "ir/winograd.h"

// All points but the first and last come in pairs +-a. So one of a pair takes the even columns and
// the other the odd ones, and their sum and difference give the pair's values.
static double paired_weight(const tfcl_transform *t, int64_t point, int64_t column) {
  tfcl_winograd_attrs tile = {t->points, t->side};
  if (point == 0 || point == t->points - 1) return tfcl_winograd_weight(&tile, point, column);
  return (point + column) % 2 ? tfcl_winograd_weight(&tile, point - column % 2, column) : 0;
}

static void combine_pairs(tfcl_kernel_builder *k, tfcl_expr *line, int64_t points) {
  for (int p = 1; p + 1 < points; p += 2) {
    tfcl_expr sum = OP(ADD, line[p], line[p + 1]);
    line[p + 1] = OP(SUB, line[p], line[p + 1]), line[p] = sum;
  }
}

static int inputs_of(const tfcl_transform *t) { return (int)(t->to_tiles ? t->side : t->points); }
static int outputs_of(const tfcl_transform *t) { return (int)(t->to_tiles ? t->points : t->side); }

// The last columns are often ones, so the sums start there.
static void transform_line(tfcl_kernel_builder *k, const tfcl_transform *t, tfcl_expr *in,
                           tfcl_expr *out) {
  if (!t->to_tiles) combine_pairs(k, in, t->points);
  for (int n = 0; n < outputs_of(t); n++) {
    out[n] = tfcl_k_number(k, TFCL_F32, -0.0);
    for (int i = inputs_of(t) - 1; i >= 0; i--) {
      double weight = t->to_tiles ? paired_weight(t, n, i) : paired_weight(t, i, n);
      if (weight) out[n] = tfcl_k_fma(k, tfcl_k_number(k, TFCL_F32, weight), in[i], out[n]);
    }
  }
  if (t->to_tiles) combine_pairs(k, out, t->points);
}

// Where one tile lies in its image.
typedef struct {
  tfcl_expr top, left, origin;
} window;

static tfcl_expr is_inside(tfcl_kernel_builder *k, const tfcl_transform *t, const window *w,
                           tfcl_expr row, tfcl_expr column) {
  tfcl_expr in_rows = tfcl_k_in_bounds(k, ADD(w->top, row), t->height);
  return AND(in_rows, tfcl_k_in_bounds(k, ADD(w->left, column), t->width));
}

// Also prefetches. Overlapping tiles share their first two columns with the previous tile.
static tfcl_expr pixel_index(tfcl_kernel_builder *k, const tfcl_transform *t, const window *w,
                             tfcl_expr row, tfcl_expr column) {
  tfcl_expr index =
      INDEX(row, MUL(t->width, t->pixel_stride), INDEX(column, t->pixel_stride, w->origin));
  if (t->prefetch_distance && (t->side != t->points || column->low >= 2))
    tfcl_k_prefetch(k, t->images, ADD(index, t->prefetch_distance));
  return index;
}

// On a CPU the two loops are not unrolled, since their values would not fit the registers.
void tfcl_emit_transform(tfcl_kernel_builder *k, const tfcl_transform *t, tfcl_expr tile,
                         tfcl_expr channel, int lanes, tfcl_expr points, tfcl_expr stride) {
  int from = inputs_of(t), to = outputs_of(t);
  int unroll = tfcl_on_cpu(k->target) ? TFCL_NO_UNROLL : TFCL_FULL_UNROLL;
  tfcl_expr tile_row = DIV(tile, t->count[1]), in[TFCL_MAX_POINTS] = {0}, out[TFCL_MAX_POINTS];
  LET(top, SUB(MUL(MOD(tile_row, t->count[0]), t->points - 2), t->low[0]));
  LET(left, SUB(MUL(MOD(tile, t->count[1]), t->points - 2), t->low[1]));
  tfcl_expr image_start = INDEX(DIV(tile_row, t->count[0]), t->image_stride, channel);
  window w = {top, left, INDEX(INDEX(top, t->width, left), t->pixel_stride, image_start)};
  LET(partial, tfcl_k_private(k, TFCL_F32, (int64_t)from * to * lanes));
  FOR_UNROLLED (row, 0, from, 1, unroll) {
    for (int j = 0; j < from; j++) {
      tfcl_expr index =
          t->to_tiles ? pixel_index(k, t, &w, row, INT(j)) : MUL(INDEX(row, t->points, j), stride);
      in[j] = t->to_tiles
                  ? tfcl_k_load(k, t->images, index, lanes, is_inside(k, t, &w, row, INT(j)))
                  : LOAD(points, index, lanes);
    }
    transform_line(k, t, in, out);
    for (int j = 0; j < to; j++) STORE(partial, MUL(INDEX(row, to, j), lanes), out[j]);
  }
  FOR_UNROLLED (column, 0, to, 1, unroll) {
    for (int i = 0; i < from; i++) in[i] = LOAD(partial, MUL(INDEX(i, to, column), lanes), lanes);
    transform_line(k, t, in, out);
    for (int i = 0; i < to && t->to_tiles; i++)
      STORE(points, MUL(INDEX(i, t->points, column), stride), out[i]);
    for (int i = 0; i < to && !t->to_tiles; i++) {
      tfcl_expr index = pixel_index(k, t, &w, INT(i), column);
      IF (is_inside(k, t, &w, INT(i), column)) STORE(t->images, index, out[i]);
    }
  }
}

tfcl_transform tfcl_image_transform(tfcl_kernel_builder *k, bool to_tiles, tfcl_winograd_attrs tile,
                                    const tfcl_shape *shape, tfcl_expr images, tfcl_expr channels) {
  tfcl_transform t = {to_tiles, tile.points, tile.side, images, .pixel_stride = channels};
  t.height = SIZE(shape->dims[1]), t.width = SIZE(shape->dims[2]);
  t.image_stride = MUL(MUL(t.height, t.width), channels);
  for (int d = 0; d < 2; d++) {
    t.low[d] =
        to_tiles ? tfcl_k_dynamic(k, k->index_type, (tfcl_scalar){.i = tile.low[d]}) : INT(0);
    t.count[d] = SIZE(tile.count[d]);
  }
  return t;
}

// Each iteration takes one vector of one tile's channels. The last vector is shifted back to end at
// the last channel.
void tfcl_schedule_winograd_transform(tfcl_kernel_builder *k, tfcl_value x) {
  const tfcl_shape *image = tfcl_winograd_image(x);
  bool to_tiles = x->op == TFCL_TO_WINOGRAD;
  int64_t tiles = tfcl_winograd_shape(&x->winograd, image).dims[1], depth = image->dims[3];
  int lanes =
      tfcl_on_cpu(k->target) && depth >= k->target->vector_width ? k->target->vector_width : 1;
  int64_t count = tiles * tfcl_ceil_div(depth, lanes);
  tfcl_expr channels = SIZE(depth), vectors = SIZE(count / tiles);
  tfcl_transform t =
      tfcl_image_transform(k, to_tiles, x->winograd, image, OPERAND(!to_tiles), channels);
  FOR_EACH (index, count, tfcl_ceil_div(count, 8L * k->target->compute_units)) {
    LET(tile, DIV(index, vectors));
    LET(channel, MIN(MUL(MOD(index, vectors), lanes), SUB(channels, lanes)));
    tfcl_emit_transform(k, &t, tile, channel, lanes,
                        OFFSET(OPERAND(to_tiles), INDEX(tile, channels, channel)),
                        SIZE(tiles * depth));
  }
}
