// winograd.c: rewrites a 3x3 convolution with stride 1, or its filter gradient, to Winograd
// transforms and a batched dot, where the cost model finds that clearly faster. The input gradient
// is such a convolution itself. On a CPU all steps may be fused into one kernel. The method mixes
// all pixels of a tile, so data with an outlier falls back to the direct convolution at run time.
#include <math.h>

#include "compiler/cpu/winograd_blocking.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/winograd.h"

// The cost of computing, storing and reloading one transformed element, in multiplications. On a
// CPU an image's costs more: its tiles are scattered over memory, and may outgrow the cache.
typedef struct {
  double filter, image, large_image;
} transform_costs;

enum { LARGE_BYTES = 16 << 20, CPU_LAUNCH = 500000, MAX_SPLITS_PER_UNIT = 16 };
static const transform_costs on_cpu = {16, 24, 40}, on_gpu = {80, 80, 80};

typedef struct {
  bool filter_grad;  // The dot computes the filter gradient.
  bool transposed;   // The filter is contiguous along its input channels.
  tfcl_value image;  // Without its padding.
  int64_t low[2];
  tfcl_shape output;  // [images, height, width, filters].
} convolution;

// Matches a dot whose lhs is a view of 3x3 windows: [1, images, rows, columns, 3, 3, channels], or
// in the filter gradient [1, 3, 3, channels, images, rows, columns].
static bool match_windows(tfcl_value dot, convolution *c) {
  tfcl_value lhs = dot->in[0];
  if (lhs->dtype != TFCL_F32 || dot->reduction.batch != 1 || dot->reduction.contracting != 3 ||
      lhs->op != TFCL_VIEW || lhs->shape.rank != 7 || lhs->shape.dims[0] != 1 ||
      dot->shape.rank != 5)
    return false;
  c->filter_grad = lhs->view.axis[1] != 0;
  int outputs = c->filter_grad ? 4 : 1, taps = c->filter_grad ? 1 : 4;
  const tfcl_shape *source = &lhs->in[0]->shape;
  const int64_t *axis = lhs->view.axis, *dims = lhs->shape.dims;
  bool matches = source->rank >= 4 && tfcl_extent(source, 3, source->rank) == dims[taps + 2] &&
                 axis[taps + 2] == source->rank - 1 &&
                 source->dims[source->rank - 1] == dims[taps + 2] && axis[outputs] == 0 &&
                 dims[outputs] == source->dims[0];
  for (int d = 1; d < 7; d++) matches = matches && lhs->view.step[d] == 1;
  for (int d = 0; d < 2; d++)
    matches =
        matches && axis[outputs + 1 + d] == 1 + d && axis[taps + d] == 1 + d && dims[taps + d] == 3;
  c->output = TFCL_SHAPE(dims[outputs], dims[outputs + 1], dims[outputs + 2], dot->shape.dims[4]);
  tfcl_value rhs = dot->in[1];
  c->transposed = !c->filter_grad && rhs->op == TFCL_VIEW && rhs->view.axis[4] < rhs->view.axis[3];
  c->image = lhs->in[0];
  c->low[0] = -lhs->view.start[1], c->low[1] = -lhs->view.start[2];
  return matches;
}

// Absorbs a zero pad into the transform, which pads implicitly. Returns false if the image extends
// beyond the windows: those pixels would reach valid outputs through rounding errors.
static bool absorb_padding(convolution *c) {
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

static tfcl_winograd_attrs tile_attrs(const convolution *c, int64_t points, int64_t side) {
  return (tfcl_winograd_attrs){points, side,
                               .count = {tfcl_ceil_div(c->output.dims[1], points - 2),
                                         tfcl_ceil_div(c->output.dims[2], points - 2)}};
}

typedef struct {
  int64_t points;  // 0 for the direct convolution.
  bool fused;      // One WINOGRAD_CONV, which has the next two fields.
  bool transforms[2];
  int64_t splits;
  double cost;
} algorithm;

// The elements of the image, the filter and the output per interpolation point.
typedef struct {
  double image, filter, output;
} point_sizes;

static double unfused_cost(point_sizes p, double area, double multiplies,
                           const tfcl_target *target) {
  const transform_costs *costs = tfcl_on_cpu(target) ? &on_cpu : &on_gpu;
  double images = area * (p.image + p.output);
  // The transformed filter is written to memory and read back, and there are four launches.
  return area * (multiplies + 6 * costs->filter * p.filter) + 1e5 * costs->filter +
         images * (4 * images > LARGE_BYTES ? costs->large_image : costs->image);
}

static bool fits_in_memory(double floats, const tfcl_target *target) {
  return 4 * floats <= (double)tfcl_min_i64(target->max_allocation / 2, 1 << 30);
}

static void try_fused(tfcl_winograd_blocking s, point_sizes p, bool transposed,
                      const tfcl_target *target, algorithm *best) {
  double area = (double)(s.points * s.points);
  double precomputed = area * (!s.transforms[0] * p.image + !s.transforms[1] * p.filter);
  tfcl_choose_winograd_blocking(&s, target);
  // Other kernels transform an operand beforehand, transpose the filter, or sum the splits.
  double moved = precomputed / 2 + 9 * p.filter * (double)(s.filter_grad ? s.splits : transposed);
  double cost = s.cost + on_cpu.image * moved + CPU_LAUNCH * (moved ? 2 : 1);
  if (cost < best->cost && fits_in_memory(precomputed, target))
    *best = (algorithm){s.points, true, {s.transforms[0], s.transforms[1]}, s.splits, cost};
}

static void try_points(const convolution *c, int64_t points, const tfcl_target *target,
                       algorithm *best) {
  tfcl_winograd_attrs t = tile_attrs(c, points, points);
  int64_t tiles = tfcl_winograd_shape(&t, &c->output).dims[1];
  int64_t in = c->image->shape.dims[c->image->shape.rank - 1], out = c->output.dims[3];
  point_sizes p = {(double)(tiles * in), (double)(in * out), (double)(tiles * out)};
  double area = (double)(points * points);
  double cost = unfused_cost(p, area, p.filter * (double)tiles, target);
  if (cost < best->cost && fits_in_memory(area * (fmax(p.image, p.output) + p.filter), target))
    *best = (algorithm){points, .cost = cost};
  if (!tfcl_on_cpu(target) ||
      tfcl_index_type(2 * tfcl_max_i64(tfcl_size(c->image), tfcl_elements(&c->output))) != TFCL_I32)
    return;
  // Forward, the smaller operand may be transformed beforehand. A filter gradient uses split-K.
  for (int precomputed = -1; precomputed < 2 && !c->filter_grad; precomputed++)
    try_fused(
        (tfcl_winograd_blocking){
            points, 1, {tiles, out, in}, false, {precomputed != 0, precomputed != 1}},
        p, c->transposed, target, best);
  int64_t max_splits = tfcl_min_i64(tiles, (int64_t)MAX_SPLITS_PER_UNIT * target->compute_units);
  for (int64_t wanted = 1; wanted <= max_splits && c->filter_grad; wanted *= 2) {
    int64_t splits = tfcl_ceil_div(tiles, tfcl_ceil_div(tiles, wanted));  // No empty split.
    try_fused((tfcl_winograd_blocking){points, splits, {in, out, tiles}, true, {true, true}}, p,
              false, target, best);
  }
}

// The direct convolution is chosen unless Winograd's method saves a fifth of its cost.
static algorithm choose_algorithm(const convolution *c, const tfcl_target *target) {
  algorithm best = {.cost = 0.8 * 9 * (double)c->image->shape.dims[c->image->shape.rank - 1] *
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

static tfcl_value transform_filter(tfcl_builder *b, tfcl_value filter, int64_t points) {
  int64_t first = filter->shape.dims[3], second = filter->shape.dims[4];
  tfcl_value tiles = transform(b, TFCL_TO_WINOGRAD, filter, TFCL_SHAPE(1, 3, 3, first * second),
                               (tfcl_winograd_attrs){points, 3, .count = {1, 1}});
  return tfcl_reshape(b, tiles, TFCL_SHAPE(points * points, first, second));
}

static tfcl_winograd_attrs input_attrs(const convolution *c, int64_t points) {
  tfcl_winograd_attrs tile = tile_attrs(c, points, points);
  tile.low[0] = c->low[0], tile.low[1] = c->low[1];
  return tile;
}

static tfcl_shape image_shape(const convolution *c) {
  const tfcl_shape *shape = &c->image->shape;
  return TFCL_SHAPE(shape->dims[0], shape->dims[1], shape->dims[2], shape->dims[shape->rank - 1]);
}

static tfcl_value build_unfused(tfcl_builder *b, const convolution *c, tfcl_value rhs,
                                int64_t points, const tfcl_unit *unit) {
  tfcl_winograd_attrs outputs = tile_attrs(c, points, points - 2);
  tfcl_value x = transform(b, TFCL_TO_WINOGRAD, c->image, image_shape(c), input_attrs(c, points));
  if (c->filter_grad) {
    int64_t pairs = image_shape(c).dims[3] * c->output.dims[3];
    tfcl_value y = tfcl_dot(b, tfcl_move_axis(b, x, 2, 1),
                            transform(b, TFCL_TO_WINOGRAD, rhs, c->output, outputs), 1, 1);
    return transform(b, TFCL_FROM_WINOGRAD,
                     tfcl_reshape(b, y, TFCL_SHAPE(points * points, 1, pairs)),
                     TFCL_SHAPE(1, 3, 3, pairs), (tfcl_winograd_attrs){points, 3, .count = {1, 1}});
  }
  // A transposed filter is transformed in its own layout, since the dot transposes it more cheaply.
  if (c->transposed) rhs = tfcl_simplify(b, *tfcl_move_axis(b, rhs, 4, 3), unit);
  rhs = transform_filter(b, rhs, points);
  if (c->transposed) rhs = tfcl_move_axis(b, rhs, 2, 1);
  return transform(b, TFCL_FROM_WINOGRAD, tfcl_dot(b, x, rhs, 1, 1), c->output, outputs);
}

static tfcl_value build_fused(tfcl_builder *b, const convolution *c, tfcl_value rhs, algorithm a) {
  tfcl_shape image = image_shape(c), filter = TFCL_SHAPE(3, 3, image.dims[3], c->output.dims[3]);
  tfcl_node node = {TFCL_WINOGRAD_CONV, TFCL_F32, c->output};
  node.winograd = input_attrs(c, a.points);
  node.in[0] = a.transforms[0] ? tfcl_reshape(b, c->image, image)
                               : transform(b, TFCL_TO_WINOGRAD, c->image, image, node.winograd);
  node.in[1] = a.transforms[1] ? tfcl_reshape(b, rhs, c->filter_grad ? c->output : filter)
                               : transform_filter(b, rhs, a.points);
  if (!c->filter_grad) return tfcl_add_node(b, node);
  node.shape = TFCL_SHAPE(a.splits);
  tfcl_shape_extend(&node.shape, &filter, 0, filter.rank);
  tfcl_value parts = tfcl_add_node(b, node);
  return a.splits > 1 ? tfcl_reduce(b, TFCL_ADD, parts, 1) : parts;
}

// Whether the images [.., channels] have a value that would corrupt outputs that share its tile but
// do not read it: a NaN, an infinity, or a pixel far larger than another. Values below HUGE_BITS
// never count, since gradients are small and of all magnitudes. The bits of floats sort as their
// magnitudes do, with NaN last.
static tfcl_value has_outlier(tfcl_builder *b, tfcl_value images) {
  enum {
    DOUBLING = 1 << 23,
    HUGE_BITS = (127 + 8) * DOUBLING,           // 256.
    OVERFLOWING_BITS = (127 + 100) * DOUBLING,  // A transform's sums might overflow.
    MAX_RATIO = 10 * DOUBLING,
  };
  tfcl_value bits =
      tfcl_and(b, tfcl_bitcast(b, images, TFCL_I32), tfcl_integer(b, TFCL_I32, INT32_MAX));
  tfcl_value pixels = tfcl_reduce(b, TFCL_MAX, bits, 8);
  tfcl_value smallest = tfcl_min(b, tfcl_reduce(b, TFCL_MIN, pixels, 7),
                                 tfcl_integer(b, TFCL_I32, OVERFLOWING_BITS - MAX_RATIO));
  tfcl_value limit = tfcl_max(b, tfcl_add(b, smallest, tfcl_integer(b, TFCL_I32, MAX_RATIO)),
                              tfcl_integer(b, TFCL_I32, HUGE_BITS));
  return tfcl_le(b, limit, tfcl_reduce(b, TFCL_MAX, pixels, 7));
}

tfcl_value tfcl_use_winograd(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op == TFCL_RESHAPE) return tfcl_reshape(b, node.in[0], node.shape);  // Merges with ours.
  convolution c;
  // A dot of bytes has to be exact.
  bool eligible = node.op == TFCL_DOT && unit->target->use_winograd &&
                  !(tfcl_byte_magnitude(node.in[0]) && tfcl_byte_magnitude(node.in[1])) &&
                  !tfcl_may_use(unit->target, TFCL_TF32_UNIT) && match_windows(&node, &c) &&
                  absorb_padding(&c);
  algorithm a = eligible ? choose_algorithm(&c, unit->target) : (algorithm){0};
  if (!a.points) return tfcl_add_node(b, node);
  tfcl_value rhs = node.in[1];
  tfcl_value outlier = has_outlier(b, tfcl_reshape(b, c.image, image_shape(&c)));
  if (c.filter_grad) outlier = tfcl_or(b, outlier, has_outlier(b, tfcl_reshape(b, rhs, c.output)));
  tfcl_value y = a.fused ? build_fused(b, &c, rhs, a) : build_unfused(b, &c, rhs, a.points, unit);
  return tfcl_conditional(b, outlier, tfcl_add_node(b, node), tfcl_reshape(b, y, node.shape));
}
