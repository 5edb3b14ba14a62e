// winograd.c: the kernel that has Winograd's transforms and matmuls in one.
#include "compiler/codegen/winograd.h"
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/winograd_blocking.h"

extern const char tfcl_winograd_pack_cl[], tfcl_winograd_conv_cl[];

// A filter [3, 3, inputs, outputs] has an image of one tile for each input.
static tfcl_transform of_filter(bool spreads, int64_t points, int64_t inputs, int64_t outputs,
                                const char *start) {
  return (tfcl_transform){spreads, {points, 3, .count = {1, 1}}, 3, 3, inputs * outputs, outputs,
                          start};
}

// A block in scratch memory: its name, its ranges, and the strides of its tiles and its points.
typedef struct {
  const char *name, *tiles, *channels;
  int64_t stride, apart;
} stage;

static const char *stage_text(tfcl_emitter *e, tfcl_transform t, stage s) {
  int lanes = e->target->vector_width;
  if (!s.apart) return "";
  t.ahead = t.tile.side == 3 ? 2 * t.image : (t.tile.points - 2) * t.pixel;  // A tile or two.
  tfcl_tile_place at = {"__local", tfcl_format(e->arena, "%s + place", s.name),
                        tfcl_number_text(e, s.apart)};
  return TFCL_EXPAND(e, tfcl_winograd_pack_cl, {"TRANSFORM", tfcl_transform_text(e, &t, lanes, at)},
                     {"TILES", s.tiles}, {"CHANNELS", s.channels},
                     {"STRIDE", tfcl_number_text(e, s.stride)},
                     {"LANES", tfcl_number_text(e, lanes)});
}

// In place, rows and vectors past the last one repeat it.
static const char *multiply_text(tfcl_emitter *e, const tfcl_winograd_blocking *s) {
  tfcl_tile_operand a = {
      "__global", "p0 + (point * $ROWS + row_from + row) * $DEPTH + depth_from", "1",
      s->problem.m % s->tile_m ? "min(r, row_to - row_from - row - 1) * $DEPTH" : "r * $DEPTH"};
  tfcl_tile_operand b = {"__global",
                         "p1 + (point * $DEPTH + depth_from) * $COLUMNS + column_from + column",
                         "$COLUMNS",
                         s->problem.n % ((int64_t)s->tile_vectors * e->target->vector_width)
                             ? "min(v * $WIDTH, column_to - column_from - column - $WIDTH)"
                             : "v * $WIDTH"};
  if (s->of_filter)
    a = (tfcl_tile_operand){"__local", "lhs + point * $LHS_POINT + row", "$BLOCK_ROWS", "r"};
  else if (s->staged[0])
    a = (tfcl_tile_operand){"__local", "lhs + point * $LHS_POINT + row * $BLOCK_DEPTH", "1",
                            "r * $BLOCK_DEPTH"};
  if (s->staged[1])
    b = (tfcl_tile_operand){"__local", "rhs + point * $RHS_POINT + column", "$BLOCK_COLUMNS",
                            "v * $WIDTH"};
  return tfcl_register_tile_text(e, TFCL_F32, e->target->vector_width, s->tile_m, s->tile_vectors,
                                 a, b);
}

typedef struct {
  const char *lhs, *rhs, *sums;
} stages;

static stages stages_of(tfcl_emitter *e, tfcl_value x, const tfcl_winograd_blocking *s) {
  tfcl_winograd_scratch sizes = tfcl_winograd_scratch_of(s);
  const tfcl_mnk *whole = &s->problem, *block = &s->block;
  tfcl_winograd_attrs outputs = {s->points, s->points - 2,
                                 .count = {x->winograd.count[0], x->winograd.count[1]}};
  tfcl_transform inputs = s->staged[0]
                              ? tfcl_image_transform(true, x->winograd, &x->in[0]->shape, "p0")
                              : (tfcl_transform){0};
  stage rhs = {"rhs", "depth", "column", block->n, sizes.rhs};
  stage sums = {"sums", "row", "column", block->n, sizes.sums};
  if (!s->of_filter)
    return (stages){stage_text(e, inputs, (stage){"lhs", "row", "depth", block->k, sizes.lhs}),
                    stage_text(e, of_filter(true, s->points, whole->k, whole->n, "p1"), rhs),
                    stage_text(e, tfcl_image_transform(false, outputs, &x->shape, "p2"), sums)};
  const char *start = tfcl_format(e->arena, "p2 + chunk * %d", (int)(tfcl_size(x) / s->chunks));
  return (stages){stage_text(e, inputs, (stage){"lhs", "depth", "row", block->m, sizes.lhs}),
                  stage_text(e, tfcl_image_transform(true, outputs, &x->in[1]->shape, "p1"), rhs),
                  stage_text(e, of_filter(false, s->points, whole->m, whole->n, start), sums)};
}

const char *tfcl_winograd_conv_text(tfcl_emitter *e, tfcl_value x) {
  const tfcl_winograd_blocking s = tfcl_winograd_blocking_of(x, e->target);
  tfcl_winograd_scratch sizes = tfcl_winograd_scratch_of(&s);
  int64_t row_blocks = tfcl_ceil_div(s.problem.m, s.block.m), area = s.points * s.points;
  int64_t column_blocks = tfcl_ceil_div(s.problem.n, s.block.n);
  tfcl_launch_items(e, s.chunks * row_blocks * column_blocks);
  e->scratch_bytes = 4 * area * (sizes.lhs + sizes.rhs + sizes.sums);
  stages parts = stages_of(e, x, &s);
  tfcl_binding bindings[] = {
      {"MULTIPLY", ""},
      {"SUM", ""},
      {"STAGE_LHS", parts.lhs},
      {"STAGE_RHS", parts.rhs},
      {"UNSTAGE", parts.sums},
      {"VECTOR", tfcl_cl_type(e, TFCL_F32, e->target->vector_width)},
      {"WIDTH", tfcl_number_text(e, e->target->vector_width)},
      {"TILE_ROWS", tfcl_number_text(e, s.tile_m)},
      {"TILE_VECTORS", tfcl_number_text(e, s.tile_vectors)},
      {"AREA", tfcl_number_text(e, area)},
      {"LHS_POINT", tfcl_number_text(e, sizes.lhs)},
      {"RHS_POINT", tfcl_number_text(e, sizes.rhs)},
      {"SUMS_POINT", tfcl_number_text(e, sizes.sums)},
      {"SUMS_STRIDE", tfcl_number_text(e, s.block.n)},
      {"ROWS", tfcl_number_text(e, s.problem.m)},
      {"COLUMNS", tfcl_number_text(e, s.problem.n)},
      {"DEPTH", tfcl_number_text(e, s.problem.k)},
      {"CHUNK", tfcl_number_text(e, tfcl_ceil_div(s.problem.k, s.chunks))},
      {"BLOCK_ROWS", tfcl_number_text(e, s.block.m)},
      {"BLOCK_COLUMNS", tfcl_number_text(e, s.block.n)},
      {"BLOCK_DEPTH", tfcl_number_text(e, s.block.k)},
      {"ROW_BLOCKS", tfcl_number_text(e, row_blocks)},
      {"COLUMN_BLOCKS", tfcl_number_text(e, column_blocks)},
      {0},
  };
  bindings[0].text = tfcl_expand(e, multiply_text(e, &s), bindings);
  bindings[1].text = tfcl_expand(e, tfcl_accumulate_cl, bindings);
  return tfcl_expand(e, tfcl_winograd_conv_cl, bindings);
}
