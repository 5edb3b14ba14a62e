// winograd.c: turns a 3x3 convolution with a stride of 1, or its filter's gradient, into transforms
// and a batch of products by Winograd's method, where that is estimated to be clearly faster. The
// gradient for its input is such a convolution itself. A processor may do all the steps in one.
// The method mixes all of a tile's pixels, so data with an outlier is done again directly.
#include <math.h>

#include "compiler/cpu/winograd_blocking.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/winograd.h"

// What an element of a filter's tile costs to make, to store and to read again, in multiplications.
// On a processor an image's costs more: its tiles are strewn over memory, and may outgrow the
// cache.
typedef struct {
  double filter, image, large_image;
} tile_costs;

enum { LARGE_BYTES = 16 << 20, CPU_LAUNCH = 500000, MOST_CHUNKS_PER_UNIT = 16 };
static const tile_costs on_cpu = {16, 24, 40}, on_gpu = {80, 80, 80};

typedef struct {
  bool of_filter;    // The product is the gradient for the filter.
  bool crosswise;    // The filter lies along its input channels.
  tfcl_value image;  // Without its padding.
  int64_t low[2];
  tfcl_shape output;  // [images, height, width, filters].
} convolution;

// The axes of the windows: [1, images, rows, columns, 3, 3, channels], and in the filter's gradient
// [1, 3, 3, channels, images, rows, columns].
static bool find_windows(tfcl_value dot, convolution *c) {
  tfcl_value lhs = dot->in[0];
  if (dot->dtype != TFCL_F32 || dot->reduction.batch != 1 || dot->reduction.contracting != 3 ||
      lhs->op != TFCL_VIEW || lhs->shape.rank != 7 || lhs->shape.dims[0] != 1 ||
      dot->shape.rank != 5)
    return false;
  c->of_filter = lhs->view.axis[1] != 0;
  int outputs = c->of_filter ? 4 : 1, taps = c->of_filter ? 1 : 4;
  const tfcl_shape *source = &lhs->in[0]->shape;
  const int64_t *axis = lhs->view.axis, *dims = lhs->shape.dims;
  bool fits = source->rank >= 4 && tfcl_extent(source, 3, source->rank) == dims[taps + 2] &&
              axis[taps + 2] == source->rank - 1 &&
              source->dims[source->rank - 1] == dims[taps + 2] && axis[outputs] == 0 &&
              dims[outputs] == source->dims[0];
  for (int d = 1; d < 7; d++) fits = fits && lhs->view.step[d] == 1;
  for (int d = 0; d < 2; d++)
    fits = fits && axis[outputs + 1 + d] == 1 + d && axis[taps + d] == 1 + d && dims[taps + d] == 3;
  c->output = TFCL_SHAPE(dims[outputs], dims[outputs + 1], dims[outputs + 2], dot->shape.dims[4]);
  tfcl_value rhs = dot->in[1];
  c->crosswise = !c->of_filter && rhs->op == TFCL_VIEW && rhs->view.axis[4] < rhs->view.axis[3];
  c->image = lhs->in[0];
  c->low[0] = -lhs->view.start[1], c->low[1] = -lhs->view.start[2];
  return fits;
}

// The transform supplies zeros around the image. What lies beyond the windows reaches only outputs
// that are cut off, but for rounding, so it must not be there.
static bool take_padding(convolution *c) {
  tfcl_value x = c->image;
  if (x->op == TFCL_PAD && !(x->pad.axes & ~6) && !x->pad.interior[1] && !x->pad.interior[2] &&
      tfcl_is_splat(x->in[1]) && x->in[1]->constant.splat.f == 0 && !c->low[0] && !c->low[1] &&
      x->shape.dims[1] == c->output.dims[1] + 2 && x->shape.dims[2] == c->output.dims[2] + 2) {
    c->low[0] = x->pad.low[1], c->low[1] = x->pad.low[2];
    c->image = x->in[0];
  }
  for (int d = 0; d < 2; d++)
    if (c->low[d] + c->image->shape.dims[1 + d] > c->output.dims[1 + d] + 2) return false;
  return true;
}

static tfcl_winograd_attrs tiles_of(const convolution *c, int64_t points, int64_t side) {
  return (tfcl_winograd_attrs){points, side,
                               .count = {tfcl_ceil_div(c->output.dims[1], points - 2),
                                         tfcl_ceil_div(c->output.dims[2], points - 2)}};
}

// A way to compute the convolution.
typedef struct {
  int64_t points;  // 0 for the plain way.
  bool fused;      // As a TILED_DOT, with these:
  bool staged[2];
  int64_t chunks;
  double cost;
} way;

// What each point of the tiles holds of the image, the filter and the output.
typedef struct {
  double image, filter, output;
} portions;

static double separate_cost(portions p, double area, double products, const tfcl_target *target) {
  const tile_costs *costs = target->schedule == TFCL_SCHEDULE_CPU ? &on_cpu : &on_gpu;
  double images = area * (p.image + p.output);
  // The filter's tiles go out to memory and come back, and four launches are not free.
  return area * (products + 6 * costs->filter * p.filter) + 1e5 * costs->filter +
         images * (4 * images > LARGE_BYTES ? costs->large_image : costs->image);
}

static bool has_room_for(double floats, const tfcl_target *target) {
  return 4 * floats <= (double)tfcl_min_i64(target->max_allocation / 2, 1 << 30);
}

static void try_fused(tfcl_winograd_blocking s, portions p, bool crosswise,
                      const tfcl_target *target, way *best) {
  double area = (double)(s.points * s.points);
  double ready = area * (!s.staged[0] * p.image + !s.staged[1] * p.filter);
  tfcl_choose_winograd_blocking(&s, target);
  // Other kernels transform an operand beforehand, transpose the filter, or sum the chunks.
  double moved = ready / 2 + 9 * p.filter * (double)(s.of_filter ? s.chunks : crosswise);
  double cost = s.cost + on_cpu.image * moved + CPU_LAUNCH * (moved ? 2 : 1);
  if (cost < best->cost && has_room_for(ready, target))
    *best = (way){s.points, true, {s.staged[0], s.staged[1]}, s.chunks, cost};
}

static void try_points(const convolution *c, int64_t points, const tfcl_target *target, way *best) {
  tfcl_winograd_attrs t = tiles_of(c, points, points);
  int64_t tiles = tfcl_winograd_shape(&t, &c->output).dims[1];
  int64_t in = c->image->shape.dims[c->image->shape.rank - 1], out = c->output.dims[3];
  portions p = {(double)(tiles * in), (double)(in * out), (double)(tiles * out)};
  double area = (double)(points * points);
  double cost = separate_cost(p, area, p.filter * (double)tiles, target);
  if (cost < best->cost && has_room_for(area * (fmax(p.image, p.output) + p.filter), target))
    *best = (way){points, .cost = cost};
  if (target->schedule != TFCL_SCHEDULE_CPU ||
      tfcl_max_i64(tfcl_size(c->image), tfcl_elements(&c->output)) > TFCL_MAX_INDEX / 2)
    return;
  // Forward, the smaller operand may be transformed beforehand. A gradient is summed in chunks.
  for (int ready = -1; ready < 2 && !c->of_filter; ready++)
    try_fused(
        (tfcl_winograd_blocking){points, 1, {tiles, out, in}, false, {ready != 0, ready != 1}}, p,
        c->crosswise, target, best);
  int64_t most = tfcl_min_i64(tiles, (int64_t)MOST_CHUNKS_PER_UNIT * target->compute_units);
  for (int64_t wanted = 1; wanted <= most && c->of_filter; wanted *= 2) {
    int64_t chunks = tfcl_ceil_div(tiles, tfcl_ceil_div(tiles, wanted));  // None is empty.
    try_fused((tfcl_winograd_blocking){points, chunks, {in, out, tiles}, true, {true, true}}, p,
              false, target, best);
  }
}

// The plain way is taken if it is nearly as good.
static way choose_way(const convolution *c, const tfcl_target *target) {
  way best = {.cost = 0.8 * 9 * (double)c->image->shape.dims[c->image->shape.rank - 1] *
                      (double)tfcl_elements(&c->output)};
  for (int64_t points = TFCL_MIN_POINTS; points <= TFCL_MAX_POINTS; points += 2)
    try_points(c, points, target, &best);
  return best;
}

static tfcl_value transform(tfcl_builder *b, tfcl_opcode op, tfcl_value x, tfcl_shape image,
                            tfcl_winograd_attrs tile) {
  tfcl_node node = {op, x->dtype, image, {x}};
  if (op == TFCL_TO_WINOGRAD)
    node.shape = tfcl_winograd_shape(&tile, &image), node.in[0] = tfcl_reshape(b, x, image);
  node.winograd = tile;
  return tfcl_add_node(b, node);
}

static tfcl_value filter_tiles(tfcl_builder *b, tfcl_value filter, int64_t points) {
  int64_t first = filter->shape.dims[3], second = filter->shape.dims[4];
  tfcl_value tiles = transform(b, TFCL_TO_WINOGRAD, filter, TFCL_SHAPE(1, 3, 3, first * second),
                               (tfcl_winograd_attrs){points, 3, .count = {1, 1}});
  return tfcl_reshape(b, tiles, TFCL_SHAPE(points * points, first, second));
}

static tfcl_winograd_attrs input_tiles(const convolution *c, int64_t points) {
  tfcl_winograd_attrs tile = tiles_of(c, points, points);
  tile.low[0] = c->low[0], tile.low[1] = c->low[1];
  return tile;
}

static tfcl_shape image_shape(const convolution *c) {
  const tfcl_shape *given = &c->image->shape;
  return TFCL_SHAPE(given->dims[0], given->dims[1], given->dims[2], given->dims[given->rank - 1]);
}

static tfcl_value in_steps(tfcl_builder *b, const convolution *c, tfcl_value rhs, int64_t points,
                           const tfcl_unit *unit) {
  tfcl_winograd_attrs outputs = tiles_of(c, points, points - 2);
  tfcl_value x = transform(b, TFCL_TO_WINOGRAD, c->image, image_shape(c), input_tiles(c, points));
  if (c->of_filter) {
    int64_t pairs = image_shape(c).dims[3] * c->output.dims[3];
    tfcl_value y = tfcl_dot(b, tfcl_move_axis(b, x, 2, 1),
                            transform(b, TFCL_TO_WINOGRAD, rhs, c->output, outputs), 1, 1);
    return transform(b, TFCL_FROM_WINOGRAD,
                     tfcl_reshape(b, y, TFCL_SHAPE(points * points, 1, pairs)),
                     TFCL_SHAPE(1, 3, 3, pairs), (tfcl_winograd_attrs){points, 3, .count = {1, 1}});
  }
  // A transposed filter is transformed as it lies, since the product transposes it for less.
  if (c->crosswise) rhs = tfcl_simplify(b, *tfcl_move_axis(b, rhs, 4, 3), unit);
  rhs = filter_tiles(b, rhs, points);
  if (c->crosswise) rhs = tfcl_move_axis(b, rhs, 2, 1);
  return transform(b, TFCL_FROM_WINOGRAD, tfcl_dot(b, x, rhs, 1, 1), c->output, outputs);
}

static tfcl_value in_one(tfcl_builder *b, const convolution *c, tfcl_value rhs, way w) {
  tfcl_shape image = image_shape(c), filter = TFCL_SHAPE(3, 3, image.dims[3], c->output.dims[3]);
  tfcl_node node = {TFCL_WINOGRAD_CONV, TFCL_F32, c->output};
  node.winograd = input_tiles(c, w.points);
  node.in[0] = w.staged[0] ? tfcl_reshape(b, c->image, image)
                           : transform(b, TFCL_TO_WINOGRAD, c->image, image, node.winograd);
  node.in[1] = w.staged[1] ? tfcl_reshape(b, rhs, c->of_filter ? c->output : filter)
                           : filter_tiles(b, rhs, w.points);
  if (!c->of_filter) return tfcl_add_node(b, node);
  node.shape = TFCL_SHAPE(w.chunks);
  tfcl_shape_extend(&node.shape, &filter, 0, filter.rank);
  tfcl_value parts = tfcl_add_node(b, node);
  return w.chunks > 1 ? tfcl_reduce(b, TFCL_ADD, parts, 1) : parts;
}

// Whether the images [.., channels] have a value that would spoil the outputs which share a tile
// with it and do not read it: a NaN, an infinity, or a pixel that dwarfs another. Below HUGE_BITS
// none does, since gradients are small and of all magnitudes. The bits of floats sort as their
// magnitudes do, with NaN last.
static tfcl_value has_outlier(tfcl_builder *b, tfcl_value images) {
  enum {
    DOUBLING = 1 << 23,
    HUGE_BITS = (127 + 8) * DOUBLING,           // 256.
    OVERFLOWING_BITS = (127 + 100) * DOUBLING,  // A transform's sums might overflow.
    DWARFING = 10 * DOUBLING,
  };
  tfcl_value bits =
      tfcl_and(b, tfcl_bitcast(b, images, TFCL_I32), tfcl_integer(b, TFCL_I32, INT32_MAX));
  tfcl_value pixels = tfcl_reduce(b, TFCL_MAX, bits, 8);
  tfcl_value least = tfcl_min(b, tfcl_reduce(b, TFCL_MIN, pixels, 7),
                              tfcl_integer(b, TFCL_I32, OVERFLOWING_BITS - DWARFING));
  tfcl_value limit = tfcl_max(b, tfcl_add(b, least, tfcl_integer(b, TFCL_I32, DWARFING)),
                              tfcl_integer(b, TFCL_I32, HUGE_BITS));
  return tfcl_le(b, limit, tfcl_reduce(b, TFCL_MAX, pixels, 7));
}

tfcl_value tfcl_use_winograd(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op == TFCL_RESHAPE) return tfcl_reshape(b, node.in[0], node.shape);  // Joins it to ours.
  convolution c;
  bool suits = node.op == TFCL_DOT && unit->static_shapes && unit->target->use_winograd &&
               find_windows(&node, &c) && take_padding(&c);
  way w = suits ? choose_way(&c, unit->target) : (way){0};
  if (!w.points) return tfcl_add_node(b, node);
  tfcl_value rhs = node.in[1];
  tfcl_value spoiled = has_outlier(b, tfcl_reshape(b, c.image, image_shape(&c)));
  if (c.of_filter) spoiled = tfcl_or(b, spoiled, has_outlier(b, tfcl_reshape(b, rhs, c.output)));
  tfcl_value y = w.fused ? in_one(b, &c, rhs, w) : in_steps(b, &c, rhs, w.points, unit);
  return tfcl_conditional(b, spoiled, tfcl_add_node(b, node), tfcl_reshape(b, y, node.shape));
}
