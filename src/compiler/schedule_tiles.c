// schedule_tiles.c: the kernels of Winograd's method: a transform by itself for either schedule,
// and for processors a TILED_DOT, which has the transforms and the products in one.
#include "compiler/emit.h"
#include "compiler/staging.h"
#include "ir/winograd.h"

// A transform between images [count, height, width, channels] and their tiles.
typedef struct {
  bool spreads;  // From the images to the tiles.
  tfcl_tile_attrs tile;
  int64_t height, width;
  int64_t pixel, image;  // The strides from one to the next.
  const char *start;     // Of the images.
  int64_t ahead;         // If not 0, it asks for the elements that lie this far on.
} transform;

static transform of_images(bool spreads, tfcl_tile_attrs tile, const tfcl_shape *shape,
                           const char *start) {
  const int64_t *dims = shape->dims;
  return (transform){spreads, tile, dims[1], dims[2], dims[3], tfcl_extent(shape, 1, 4), start};
}

// A filter [3, 3, inputs, outputs] has an image of one tile for each input.
static transform of_filter(bool spreads, int64_t points, int64_t inputs, int64_t outputs,
                           const char *start) {
  return (transform){spreads, {points, 3, .count = {1, 1}}, 3, 3, inputs * outputs, outputs, start};
}

// But for the first and the last, the points are pairs of opposites. So one of a pair takes the
// even columns and the other the odd ones, and the pair is their sum and difference.
static double halved_weight(const tfcl_tile_attrs *tile, int64_t point, int64_t column) {
  if (point == 0 || point == tile->points - 1) return tfcl_tile_weight(tile, point, column);
  return (point + column) % 2 ? tfcl_tile_weight(tile, point - column % 2, column) : 0;
}

static const char *matrix_text(tfcl_emitter *e, const transform *t, int64_t to, int64_t from) {
  tfcl_text text = {.arena = e->arena};
  for (int64_t i = 0; i < to * from; i++) {
    float weight = (float)(t->spreads ? halved_weight(&t->tile, i / from, i % from)
                                      : halved_weight(&t->tile, i % from, i / from));
    tfcl_print(&text, "%s, ", tfcl_constant_text(e, TFCL_F32, (tfcl_scalar){.f = weight}, false));
  }
  return text.data;
}

static const char *line_text(tfcl_emitter *e, const transform *t, int lanes) {
  tfcl_text pairs = {.arena = e->arena};
  for (int p = 1; p + 1 < t->tile.points; p += 2)
    tfcl_print(&pairs, "%s",
               TFCL_EXPAND(e,
                           "{ const float$N first = $X[$P]; $X[$P] += $X[$P + 1]; "
                           "$X[$P + 1] = first - $X[$P + 1]; }\n",
                           {"N", tfcl_width_suffix(e, lanes)}, {"X", t->spreads ? "out" : "in"},
                           {"P", tfcl_number_text(e, p)}));
  return TFCL_EXPAND(e, tfcl_line_cl, {"BEFORE", t->spreads ? "" : pairs.data},
                     {"AFTER", t->spreads ? pairs.data : ""},
                     {"FROM", tfcl_number_text(e, t->spreads ? t->tile.side : t->tile.points)},
                     {"TO", tfcl_number_text(e, t->spreads ? t->tile.points : t->tile.side)});
}

// Where a tile's first point is, and how far apart its points are.
typedef struct {
  const char *space, *first, *apart;
} tile_place;

// A processor keeps the two loops, since unrolled their values would not fit its registers.
static const char *transform_text(tfcl_emitter *e, const transform *t, int lanes, tile_place at) {
  int64_t points = t->tile.points;
  int64_t from = t->spreads ? t->tile.side : points, to = t->spreads ? points : t->tile.side;
  const char *inside = "(uint)(top + i) < height && (uint)(left + j) < width";
  const char *pixel = tfcl_format(e->arena, "%s + corner + (i * width + j) * pixel", t->start);
  const char *point =
      tfcl_format(e->arena, "%s + (i * %d + j) * %s", at.first, (int)points, at.apart);
  const char *in_image = tfcl_memory_text(e, "__global", TFCL_F32, lanes, pixel);
  const char *in_tile = tfcl_memory_text(e, at.space, TFCL_F32, lanes, point);
  // Squares that overlap have their first two columns from the one before.
  const char *foresight = t->ahead
                              ? tfcl_format(e->arena, "if (j >= %d) TFCL_PREFETCH(%s + %d)",
                                            t->tile.side == points ? 2 : 0, pixel, (int)t->ahead)
                              : "";
  return TFCL_EXPAND(
      e, tfcl_transform_cl, {"FROM", tfcl_number_text(e, from)}, {"TO", tfcl_number_text(e, to)},
      {"POINTS", tfcl_number_text(e, points)}, {"MATRIX", matrix_text(e, t, to, from)},
      {"LINE", line_text(e, t, lanes)}, {"N", tfcl_width_suffix(e, lanes)},
      {"UNROLL", e->target->schedule == TFCL_SCHEDULE_CPU ? "nounroll" : "unroll"},
      {"READS", t->spreads ? inside : "1"}, {"WRITES", t->spreads ? "1" : inside},
      {"SOURCE", t->spreads ? in_image : in_tile}, {"DESTINATION", t->spreads ? in_tile : in_image},
      {"FORESEE_SOURCE", t->spreads ? foresight : ""},
      {"FORESEE_DESTINATION", t->spreads ? "" : foresight},
      {"HEIGHT", tfcl_size_text(e, t->height)}, {"WIDTH", tfcl_size_text(e, t->width)},
      {"PIXEL", tfcl_size_text(e, t->pixel)}, {"IMAGE", tfcl_size_text(e, t->image)},
      {"DOWN", tfcl_size_text(e, t->tile.count[0])},
      {"ACROSS", tfcl_size_text(e, t->tile.count[1])}, {"ABOVE", tfcl_size_text(e, t->tile.low[0])},
      {"BESIDE", tfcl_size_text(e, t->tile.low[1])});
}

const char *tfcl_tiles_text(tfcl_emitter *e, tfcl_value x) {
  const tfcl_shape *image = tfcl_image_of(x);
  bool spreads = x->op == TFCL_TO_TILES, on_cpu = e->target->schedule == TFCL_SCHEDULE_CPU;
  int64_t channels = image->dims[3], tiles = tfcl_tiled_shape(&x->tile, image).dims[1];
  int lanes = on_cpu && channels >= e->target->vector_width ? e->target->vector_width : 1;
  int64_t units = tiles * tfcl_ceil_div(channels, lanes);
  int64_t steps = on_cpu ? tfcl_ceil_div(units, 8L * e->target->units) : 1;
  tfcl_launch_items(e, tfcl_ceil_div(units, steps));
  transform t = of_images(spreads, x->tile, image, spreads ? "p0" : "p1");
  const char *first = tfcl_format(e->arena, "p%d + tile * channels + channel", spreads);
  return TFCL_EXPAND(
      e, tfcl_tiles_cl,
      {"TRANSFORM",
       transform_text(e, &t, lanes, (tile_place){"__global", first, "tiles * channels"})},
      {"LANES", tfcl_number_text(e, lanes)}, {"CHANNELS", tfcl_size_text(e, channels)},
      {"TILES", tfcl_size_text(e, tiles)}, {"STEPS", tfcl_size_text(e, steps)});
}

// A block in scratch memory: its name, its ranges, and the strides of its tiles and its points.
typedef struct {
  const char *name, *tiles, *channels;
  int64_t stride, apart;
} stage;

static const char *stage_text(tfcl_emitter *e, transform t, stage s) {
  int lanes = e->target->vector_width;
  if (!s.apart) return "";
  t.ahead = t.tile.side == 3 ? 2 * t.image : (t.tile.points - 2) * t.pixel;  // A tile or two.
  tile_place at = {"__local", tfcl_format(e->arena, "%s + place", s.name),
                   tfcl_number_text(e, s.apart)};
  return TFCL_EXPAND(e, tfcl_stage_cpu_cl, {"TRANSFORM", transform_text(e, &t, lanes, at)},
                     {"TILES", s.tiles}, {"CHANNELS", s.channels},
                     {"STRIDE", tfcl_number_text(e, s.stride)},
                     {"LANES", tfcl_number_text(e, lanes)});
}

// In place, rows and vectors past the last one repeat it.
static const char *multiply_text(tfcl_emitter *e, const tfcl_staging *s) {
  tfcl_reading a = {
      "__global", "p0 + (point * $ROWS + row_from + row) * $DEPTH + depth_from", "1",
      s->whole.rows % s->tile_rows ? "min(r, row_to - row_from - row - 1) * $DEPTH" : "r * $DEPTH"};
  tfcl_reading b = {"__global",
                    "p1 + (point * $DEPTH + depth_from) * $COLUMNS + column_from + column",
                    "$COLUMNS",
                    s->whole.columns % ((int64_t)s->tile_vectors * e->target->vector_width)
                        ? "min(v * $WIDTH, column_to - column_from - column - $WIDTH)"
                        : "v * $WIDTH"};
  if (s->of_filter)
    a = (tfcl_reading){"__local", "lhs + point * $LHS_POINT + row", "$BLOCK_ROWS", "r"};
  else if (s->staged[0])
    a = (tfcl_reading){"__local", "lhs + point * $LHS_POINT + row * $BLOCK_DEPTH", "1",
                       "r * $BLOCK_DEPTH"};
  if (s->staged[1])
    b = (tfcl_reading){"__local", "rhs + point * $RHS_POINT + column", "$BLOCK_COLUMNS",
                       "v * $WIDTH"};
  return tfcl_register_tile_text(e, TFCL_F32, e->target->vector_width, s->tile_rows,
                                 s->tile_vectors, a, b);
}

typedef struct {
  const char *lhs, *rhs, *sums;
} stages;

static stages stages_of(tfcl_emitter *e, tfcl_value x, const tfcl_staging *s) {
  tfcl_stage_sizes sizes = tfcl_stage_sizes_of(s);
  const tfcl_extents *whole = &s->whole, *block = &s->block;
  tfcl_tile_attrs outputs = {s->points, s->points - 2,
                             .count = {x->tile.count[0], x->tile.count[1]}};
  transform inputs =
      s->staged[0] ? of_images(true, x->tile, &x->in[0]->shape, "p0") : (transform){0};
  stage rhs = {"rhs", "depth", "column", block->columns, sizes.rhs};
  stage sums = {"sums", "row", "column", block->columns, sizes.sums};
  if (!s->of_filter)
    return (stages){
        stage_text(e, inputs, (stage){"lhs", "row", "depth", block->depth, sizes.lhs}),
        stage_text(e, of_filter(true, s->points, whole->depth, whole->columns, "p1"), rhs),
        stage_text(e, of_images(false, outputs, &x->shape, "p2"), sums)};
  const char *start = tfcl_format(e->arena, "p2 + chunk * %d", (int)(tfcl_size(x) / s->chunks));
  return (stages){
      stage_text(e, inputs, (stage){"lhs", "depth", "row", block->rows, sizes.lhs}),
      stage_text(e, of_images(true, outputs, &x->in[1]->shape, "p1"), rhs),
      stage_text(e, of_filter(false, s->points, whole->rows, whole->columns, start), sums)};
}

const char *tfcl_tiled_dot_text(tfcl_emitter *e, tfcl_value x) {
  const tfcl_staging s = tfcl_staging_of(x, e->target);
  tfcl_stage_sizes sizes = tfcl_stage_sizes_of(&s);
  int64_t row_blocks = tfcl_ceil_div(s.whole.rows, s.block.rows), area = s.points * s.points;
  int64_t column_blocks = tfcl_ceil_div(s.whole.columns, s.block.columns);
  tfcl_launch_items(e, s.chunks * row_blocks * column_blocks);
  e->scratch_bytes = 4 * area * (sizes.lhs + sizes.rhs + sizes.sums);
  stages parts = stages_of(e, x, &s);
  tfcl_binding bindings[] = {
      {"MULTIPLY", ""},
      {"SUM", ""},
      {"STAGE_LHS", parts.lhs},
      {"STAGE_RHS", parts.rhs},
      {"UNSTAGE", parts.sums},
      {"VECTOR", tfcl_type(e, TFCL_F32, e->target->vector_width)},
      {"WIDTH", tfcl_number_text(e, e->target->vector_width)},
      {"TILE_ROWS", tfcl_number_text(e, s.tile_rows)},
      {"TILE_VECTORS", tfcl_number_text(e, s.tile_vectors)},
      {"AREA", tfcl_number_text(e, area)},
      {"LHS_POINT", tfcl_number_text(e, sizes.lhs)},
      {"RHS_POINT", tfcl_number_text(e, sizes.rhs)},
      {"SUMS_POINT", tfcl_number_text(e, sizes.sums)},
      {"SUMS_STRIDE", tfcl_number_text(e, s.block.columns)},
      {"ROWS", tfcl_number_text(e, s.whole.rows)},
      {"COLUMNS", tfcl_number_text(e, s.whole.columns)},
      {"DEPTH", tfcl_number_text(e, s.whole.depth)},
      {"CHUNK", tfcl_number_text(e, tfcl_ceil_div(s.whole.depth, s.chunks))},
      {"BLOCK_ROWS", tfcl_number_text(e, s.block.rows)},
      {"BLOCK_COLUMNS", tfcl_number_text(e, s.block.columns)},
      {"BLOCK_DEPTH", tfcl_number_text(e, s.block.depth)},
      {"ROW_BLOCKS", tfcl_number_text(e, row_blocks)},
      {"COLUMN_BLOCKS", tfcl_number_text(e, column_blocks)},
      {0},
  };
  bindings[0].text = tfcl_expand(e, multiply_text(e, &s), bindings);
  bindings[1].text = tfcl_expand(e, tfcl_sums_cpu_cl, bindings);
  return tfcl_expand(e, tfcl_winograd_cpu_cl, bindings);
}
