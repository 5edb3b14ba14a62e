// winograd.c: writes Winograd's transforms, for either schedule.
#include "compiler/codegen/winograd.h"
#include "ir/winograd.h"

extern const char tfcl_winograd_line_cl[], tfcl_winograd_kernel_cl[], tfcl_winograd_transform_cl[];

// But for the first and the last, the points are pairs of opposites. So one of a pair takes the
// even columns and the other the odd ones, and the pair is their sum and difference.
static double halved_weight(const tfcl_winograd_attrs *tile, int64_t point, int64_t column) {
  if (point == 0 || point == tile->points - 1) return tfcl_winograd_weight(tile, point, column);
  return (point + column) % 2 ? tfcl_winograd_weight(tile, point - column % 2, column) : 0;
}

static const char *matrix_text(tfcl_emitter *e, const tfcl_transform *t, int64_t to, int64_t from) {
  tfcl_strbuf text = {.arena = e->arena};
  for (int64_t i = 0; i < to * from; i++) {
    float weight = (float)(t->spreads ? halved_weight(&t->tile, i / from, i % from)
                                      : halved_weight(&t->tile, i % from, i / from));
    tfcl_appendf(&text, "%s, ", tfcl_constant_text(e, TFCL_F32, (tfcl_scalar){.f = weight}, false));
  }
  return text.data;
}

static const char *line_text(tfcl_emitter *e, const tfcl_transform *t, int lanes) {
  tfcl_strbuf pairs = {.arena = e->arena};
  for (int p = 1; p + 1 < t->tile.points; p += 2)
    tfcl_appendf(&pairs, "%s",
                 TFCL_EXPAND(e,
                             "{ const float$N first = $X[$P]; $X[$P] += $X[$P + 1]; "
                             "$X[$P + 1] = first - $X[$P + 1]; }\n",
                             {"N", tfcl_width_suffix(e, lanes)}, {"X", t->spreads ? "out" : "in"},
                             {"P", tfcl_number_text(e, p)}));
  return TFCL_EXPAND(e, tfcl_winograd_line_cl, {"BEFORE", t->spreads ? "" : pairs.data},
                     {"AFTER", t->spreads ? pairs.data : ""},
                     {"FROM", tfcl_number_text(e, t->spreads ? t->tile.side : t->tile.points)},
                     {"TO", tfcl_number_text(e, t->spreads ? t->tile.points : t->tile.side)});
}

// A processor keeps the two loops, since unrolled their values would not fit its registers.
const char *tfcl_transform_text(tfcl_emitter *e, const tfcl_transform *t, int lanes,
                                tfcl_tile_place at) {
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
      e, tfcl_winograd_transform_cl, {"FROM", tfcl_number_text(e, from)},
      {"TO", tfcl_number_text(e, to)}, {"POINTS", tfcl_number_text(e, points)},
      {"MATRIX", matrix_text(e, t, to, from)}, {"LINE", line_text(e, t, lanes)},
      {"N", tfcl_width_suffix(e, lanes)},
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

const char *tfcl_winograd_transform_text(tfcl_emitter *e, tfcl_value x) {
  const tfcl_shape *image = tfcl_winograd_image(x);
  bool spreads = x->op == TFCL_TO_WINOGRAD, on_cpu = e->target->schedule == TFCL_SCHEDULE_CPU;
  int64_t channels = image->dims[3], tiles = tfcl_winograd_shape(&x->winograd, image).dims[1];
  int lanes = on_cpu && channels >= e->target->vector_width ? e->target->vector_width : 1;
  int64_t units = tiles * tfcl_ceil_div(channels, lanes);
  int64_t steps = on_cpu ? tfcl_ceil_div(units, 8L * e->target->compute_units) : 1;
  tfcl_launch_items(e, tfcl_ceil_div(units, steps));
  tfcl_transform t = tfcl_image_transform(spreads, x->winograd, image, spreads ? "p0" : "p1");
  const char *first = tfcl_format(e->arena, "p%d + tile * channels + channel", spreads);
  return TFCL_EXPAND(
      e, tfcl_winograd_kernel_cl,
      {"TRANSFORM",
       tfcl_transform_text(e, &t, lanes, (tfcl_tile_place){"__global", first, "tiles * channels"})},
      {"LANES", tfcl_number_text(e, lanes)}, {"CHANNELS", tfcl_size_text(e, channels)},
      {"TILES", tfcl_size_text(e, tiles)}, {"STEPS", tfcl_size_text(e, steps)});
}
