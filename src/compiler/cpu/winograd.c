// winograd.c: instantiates winograd_conv.cl, which fuses Winograd's transforms and matmuls.
#include "compiler/codegen/winograd.h"
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/winograd_blocking.h"

extern const char tfcl_winograd_pack_cl[], tfcl_winograd_conv_cl[];

// A filter [3, 3, inputs, outputs] is treated as one single-tile image per input channel.
static tfcl_transform filter_transform(bool to_tiles, int64_t points, int64_t inputs,
                                       int64_t outputs, const char *start) {
  return (tfcl_transform){to_tiles, {points, 3, .count = {1, 1}}, 3, 3, inputs * outputs, outputs,
                          start};
}

// A block in scratch memory: its name, its two ranges, and the strides of its tiles and its points.
typedef struct {
  const char *name, *tiles, *channels;
  int64_t stride, point_stride;
} scratch_block;

static const char *transform_text(tfcl_emitter *e, tfcl_transform t, scratch_block s) {
  int lanes = e->target->vector_width;
  if (!s.point_stride) return "";
  t.prefetch_distance = t.tile.side == 3 ? 2 * t.image_stride
                                         : (t.tile.points - 2) * t.pixel_stride;  // A tile or two.
  const char *first = tfcl_format(e->arena, "%s + scratch_offset", s.name);
  return TFCL_EXPAND(e, tfcl_winograd_pack_cl,
                     {"TRANSFORM", tfcl_transform_text(e, &t, lanes, "__local", first,
                                                       tfcl_number_text(e, s.point_stride))},
                     {"TILES", s.tiles}, {"CHANNELS", s.channels}, TFCL_NUMBER(STRIDE, s.stride),
                     TFCL_NUMBER(LANES, lanes));
}

// In place, excess rows and vectors repeat the last one.
static const char *multiply_text(tfcl_emitter *e, const tfcl_winograd_blocking *s) {
  tfcl_tile_operand a = {
      "__global", "p0 + (point * $M_SIZE + m_from + m_offset) * $K_SIZE + k_from", "1",
      s->problem.m % s->tile_m ? "min(r, m_to - m_from - m_offset - 1) * $K_SIZE" : "r * $K_SIZE"};
  tfcl_tile_operand b = {"__global",
                         "p1 + (point * $K_SIZE + k_from) * $N_SIZE + n_from + n_offset", "$N_SIZE",
                         s->problem.n % ((int64_t)s->tile_vectors * e->target->vector_width)
                             ? "min(v * $WIDTH, n_to - n_from - n_offset - $WIDTH)"
                             : "v * $WIDTH"};
  if (s->filter_grad)
    a = (tfcl_tile_operand){"__local", "lhs + point * $LHS_POINT + m_offset", "$BLOCK_M", "r"};
  else if (s->transforms[0])
    a = (tfcl_tile_operand){"__local", "lhs + point * $LHS_POINT + m_offset * $BLOCK_K", "1",
                            "r * $BLOCK_K"};
  if (s->transforms[1])
    b = (tfcl_tile_operand){"__local", "rhs + point * $RHS_POINT + n_offset", "$BLOCK_N",
                            "v * $WIDTH"};
  return tfcl_register_tile_text(e, TFCL_F32, e->target->vector_width, s->tile_m, s->tile_vectors,
                                 a, b);
}

typedef struct {
  const char *lhs, *rhs, *acc;
} transform_texts;

static transform_texts transforms_of(tfcl_emitter *e, tfcl_value x,
                                     const tfcl_winograd_blocking *s) {
  tfcl_winograd_scratch sizes = tfcl_winograd_scratch_of(s);
  const tfcl_mnk *problem = &s->problem, *block = &s->block;
  tfcl_winograd_attrs outputs = {s->points, s->points - 2,
                                 .count = {x->winograd.count[0], x->winograd.count[1]}};
  tfcl_transform inputs = s->transforms[0]
                              ? tfcl_image_transform(true, x->winograd, &x->in[0]->shape, "p0")
                              : (tfcl_transform){0};
  scratch_block rhs = {"rhs", "k", "n", block->n, sizes.rhs};
  scratch_block acc = {"acc", "m", "n", block->n, sizes.acc};
  if (!s->filter_grad)
    return (transform_texts){
        transform_text(e, inputs, (scratch_block){"lhs", "m", "k", block->k, sizes.lhs}),
        transform_text(e, filter_transform(true, s->points, problem->k, problem->n, "p1"), rhs),
        transform_text(e, tfcl_image_transform(false, outputs, &x->shape, "p2"), acc)};
  const char *start = tfcl_format(e->arena, "p2 + split * %d", (int)(tfcl_size(x) / s->splits));
  return (transform_texts){
      transform_text(e, inputs, (scratch_block){"lhs", "k", "m", block->m, sizes.lhs}),
      transform_text(e, tfcl_image_transform(true, outputs, &x->in[1]->shape, "p1"), rhs),
      transform_text(e, filter_transform(false, s->points, problem->m, problem->n, start), acc)};
}

void tfcl_schedule_winograd_conv(tfcl_emitter *e, tfcl_value x) {
  const tfcl_winograd_blocking s = tfcl_winograd_blocking_of(x, e->target);
  tfcl_winograd_scratch sizes = tfcl_winograd_scratch_of(&s);
  int64_t m_blocks = tfcl_ceil_div(s.problem.m, s.block.m), area = s.points * s.points;
  int64_t n_blocks = tfcl_ceil_div(s.problem.n, s.block.n);
  tfcl_launch_items(e, s.splits * m_blocks * n_blocks);
  e->needs.scratch_bytes = 4 * area * (sizes.lhs + sizes.rhs + sizes.acc);
  transform_texts parts = transforms_of(e, x, &s);
  tfcl_binding bindings[] = {{"MULTIPLY", NULL},
                             {"ACCUMULATE", NULL},
                             {"TRANSFORM_LHS", parts.lhs},
                             {"TRANSFORM_RHS", parts.rhs},
                             {"TRANSFORM_OUTPUT", parts.acc},
                             {"VECTOR", tfcl_cl_type(e, TFCL_F32, e->target->vector_width)},
                             TFCL_NUMBER(WIDTH, e->target->vector_width),
                             TFCL_NUMBER(TILE_M, s.tile_m),
                             TFCL_NUMBER(TILE_VECTORS, s.tile_vectors),
                             TFCL_NUMBER(AREA, area),
                             TFCL_NUMBER(LHS_POINT, sizes.lhs),
                             TFCL_NUMBER(RHS_POINT, sizes.rhs),
                             TFCL_NUMBER(ACC_POINT, sizes.acc),
                             TFCL_NUMBER(ACC_STRIDE, s.block.n),
                             TFCL_NUMBER(M_SIZE, s.problem.m),
                             TFCL_NUMBER(N_SIZE, s.problem.n),
                             TFCL_NUMBER(K_SIZE, s.problem.k),
                             TFCL_NUMBER(SPLIT_SIZE, tfcl_ceil_div(s.problem.k, s.splits)),
                             TFCL_NUMBER(BLOCK_M, s.block.m),
                             TFCL_NUMBER(BLOCK_N, s.block.n),
                             TFCL_NUMBER(BLOCK_K, s.block.k),
                             TFCL_NUMBER(M_BLOCKS, m_blocks),
                             TFCL_NUMBER(N_BLOCKS, n_blocks),
                             {0}};
  // Bound text is not rescanned, so the nested templates are expanded from the inside out.
  bindings[0].text = tfcl_expand(e, multiply_text(e, &s), bindings);
  bindings[1].text = tfcl_expand(e, tfcl_accumulate_cl, bindings);
  tfcl_emit_lines(e, tfcl_expand(e, tfcl_winograd_conv_cl, bindings));
}
