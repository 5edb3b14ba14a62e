// winograd.c: emits Winograd's transforms, for either schedule.
#include "compiler/codegen/winograd.h"
#include "ir/winograd.h"

extern const char tfcl_winograd_line_cl[], tfcl_winograd_kernel_cl[], tfcl_winograd_transform_cl[];

// All points but the first and last come in pairs +-a. So one of a pair takes the even columns and
// the other the odd ones, and their sum and difference give the pair's values.
static double paired_weight(const tfcl_winograd_attrs *tile, int64_t point, int64_t column) {
  if (point == 0 || point == tile->points - 1) return tfcl_winograd_weight(tile, point, column);
  return (point + column) % 2 ? tfcl_winograd_weight(tile, point - column % 2, column) : 0;
}

static const char *matrix_text(tfcl_emitter *e, const tfcl_transform *t, int64_t to, int64_t from) {
  tfcl_strbuf text = {.arena = e->arena};
  for (int64_t i = 0; i < to * from; i++) {
    float weight = (float)(t->to_tiles ? paired_weight(&t->tile, i / from, i % from)
                                       : paired_weight(&t->tile, i % from, i / from));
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
                             {"N", tfcl_width_suffix(e, lanes)}, {"X", t->to_tiles ? "out" : "in"},
                             TFCL_NUMBER(P, p)));
  return TFCL_EXPAND(e, tfcl_winograd_line_cl, {"BEFORE", t->to_tiles ? "" : pairs.data},
                     {"AFTER", t->to_tiles ? pairs.data : ""},
                     TFCL_NUMBER(FROM, t->to_tiles ? t->tile.side : t->tile.points),
                     TFCL_NUMBER(TO, t->to_tiles ? t->tile.points : t->tile.side));
}

// On a CPU the two outer loops are not unrolled, since their values would not fit the registers.
const char *tfcl_transform_text(tfcl_emitter *e, const tfcl_transform *t, int lanes,
                                const char *space, const char *first, const char *stride) {
  int64_t points = t->tile.points;
  int64_t from = t->to_tiles ? t->tile.side : points, to = t->to_tiles ? points : t->tile.side;
  const char *inside = "(uint)(top + i) < height && (uint)(left + j) < width";
  const char *element =
      tfcl_format(e->arena, "%s + origin + (i * width + j) * pixel_stride", t->start);
  const char *point = tfcl_format(e->arena, "%s + (i * %d + j) * %s", first, (int)points, stride);
  const char *in_image = tfcl_memory_text(e, "__global", TFCL_F32, lanes, element);
  const char *in_tile = tfcl_memory_text(e, space, TFCL_F32, lanes, point);
  // Overlapping tiles share their first two columns with the previous tile.
  int ahead = (int)t->prefetch_distance, shared = t->tile.side == points ? 2 : 0;
  const char *prefetch =
      ahead ? tfcl_format(e->arena, "if (j >= %d) TFCL_PREFETCH(%s + %d)", shared, element, ahead)
            : "";
  return TFCL_EXPAND(e, tfcl_winograd_transform_cl, TFCL_NUMBER(FROM, from), TFCL_NUMBER(TO, to),
                     TFCL_NUMBER(POINTS, points), {"MATRIX", matrix_text(e, t, to, from)},
                     {"LINE", line_text(e, t, lanes)}, {"N", tfcl_width_suffix(e, lanes)},
                     {"UNROLL", tfcl_on_cpu(e->target) ? "nounroll" : "unroll"},
                     {"READS", t->to_tiles ? inside : "1"}, {"WRITES", t->to_tiles ? "1" : inside},
                     {"SOURCE", t->to_tiles ? in_image : in_tile},
                     {"DESTINATION", t->to_tiles ? in_tile : in_image},
                     {"PREFETCH_SOURCE", t->to_tiles ? prefetch : ""},
                     {"PREFETCH_DESTINATION", t->to_tiles ? "" : prefetch},
                     TFCL_SIZE(HEIGHT, t->height), TFCL_SIZE(WIDTH, t->width),
                     TFCL_SIZE(PIXEL_STRIDE, t->pixel_stride),
                     TFCL_SIZE(IMAGE_STRIDE, t->image_stride), TFCL_SIZE(TILES_H, t->tile.count[0]),
                     TFCL_SIZE(TILES_W, t->tile.count[1]), TFCL_SIZE(PAD_TOP, t->tile.low[0]),
                     TFCL_SIZE(PAD_LEFT, t->tile.low[1]));
}

void tfcl_schedule_winograd_transform(tfcl_emitter *e, tfcl_value x) {
  const tfcl_shape *image = tfcl_winograd_image(x);
  bool to_tiles = x->op == TFCL_TO_WINOGRAD, on_cpu = tfcl_on_cpu(e->target);
  int64_t channels = image->dims[3], tiles = tfcl_winograd_shape(&x->winograd, image).dims[1];
  int lanes = on_cpu && channels >= e->target->vector_width ? e->target->vector_width : 1;
  int64_t vectors = tiles * tfcl_ceil_div(channels, lanes);
  int64_t steps = on_cpu ? tfcl_ceil_div(vectors, 8L * e->target->compute_units) : 1;
  tfcl_launch_items(e, tfcl_ceil_div(vectors, steps));
  tfcl_transform t = tfcl_image_transform(to_tiles, x->winograd, image, to_tiles ? "p0" : "p1");
  const char *first = tfcl_format(e->arena, "p%d + tile * channels + channel", to_tiles);
  TFCL_EMIT(e, tfcl_winograd_kernel_cl,
            {"TRANSFORM", tfcl_transform_text(e, &t, lanes, "__global", first, "tiles * channels")},
            TFCL_NUMBER(LANES, lanes), TFCL_SIZE(CHANNELS, channels), TFCL_SIZE(TILES, tiles),
            TFCL_SIZE(STEPS, steps));
}
