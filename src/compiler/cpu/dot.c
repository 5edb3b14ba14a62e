// dot.c: fills in templates/dot_cpu.cl: its packing, its tile's addresses and its
// tail.
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/ranges.h"
#include "compiler/cpu/tile_config.h"

extern const char tfcl_dot_cpu_cl[], tfcl_register_tile_cl[], tfcl_transpose_cl[];

typedef struct {
  tfcl_cpu_tile_config b;
  tfcl_range rows, columns, depth;
  const char *sizes[2];  // The text of all rows and all columns.
} product;

// Expands a template with the given bindings, and with those that every part shares.
static const char *fill_in(tfcl_emitter *e, const product *p, const char *template,
                           const tfcl_binding *own) {
  const tfcl_cpu_tile_config *b = &p->b;
  const tfcl_binding shared[] = {
      {"T", tfcl_cl_type(e, e->nest->reduction->dtype, 1)},
      {"VECTOR", tfcl_cl_type(e, e->nest->reduction->dtype, b->width)},
      {"WIDTH", tfcl_number_text(e, b->width)},
      {"TILE_ROWS", tfcl_number_text(e, b->tile_m)},
      {"TILE_VECTORS", tfcl_number_text(e, b->tile_vectors)},
      {"PANEL", tfcl_number_text(e, tfcl_panel(b))},
      {"STRIP_ROWS", tfcl_number_text(e, b->strip)},
      {"ROOM_DEPTH", tfcl_number_text(e, b->capacity.k)},
      {"SUMS_STRIDE", tfcl_number_text(e, b->capacity.n)},
      {"ROWS", p->sizes[0]},
      {"COLUMNS", p->sizes[1]},
      {"AT_ROW", tfcl_range_offset(e, p->rows)},
      {"AT_COLUMN", tfcl_range_offset(e, p->columns)},
      {"AT_DEPTH", tfcl_range_offset(e, p->depth)},
      {0},
  };
  TFCL_LIST(tfcl_binding) all = {0};
  for (; own && own->name; own++) TFCL_PUSH(e->arena, all, *own);
  for (size_t i = 0; i < TFCL_COUNT(shared); i++) TFCL_PUSH(e->arena, all, shared[i]);
  return tfcl_expand(e, template, all.at);
}

#define FILL_IN(e, p, template, ...) fill_in(e, p, template, (tfcl_binding[]){__VA_ARGS__, {0}})

// A sweep over a part of the block, and its place in scratch memory.
typedef struct {
  const product *p;
  tfcl_range outer, inner;
  int width;
  enum { LHS, RHS, FORESIGHT, TAIL } part;
  const char *place;
} copy;

static void visit(tfcl_emitter *e, const void *context) {
  const copy *c = context;
  tfcl_dtype dtype = e->nest->reduction->dtype;
  const char *place = tfcl_memory_text(e, "__local", dtype, e->width, c->place);
  int outer = tfcl_innermost(e->nest, c->outer.role);
  if (c->part == TAIL) {
    tfcl_emit_line(e, "const %s sum = %s;", tfcl_cl_type(e, dtype, e->width), place);
    tfcl_bind_name(e, tfcl_dot_accumulator(e->nest), "sum");
    tfcl_store_results(e);
  } else if (c->part == FORESIGHT) {
    if (e->width > 1) tfcl_prefetch(e, -1, outer, 0);
  } else {
    int operand = tfcl_dot_operand(e->nest, c->part);
    int ahead = c->outer.role == TFCL_LOOP_N ? c->width : c->outer.role == TFCL_LOOP_REDUCE ? 8 : 2;
    if (e->width > 1) tfcl_prefetch(e, operand, outer, ahead);
    tfcl_emit_line(e, "%s = %s;", place, tfcl_value_text(e, operand, e->width));
  }
}

static void sweep_inner(tfcl_emitter *e, const void *context) {
  const copy *c = context;
  tfcl_sweep_run(e, c->inner, tfcl_sweep_width(e, c->inner.role, c->width), visit, c);
}

static void write_copy(tfcl_emitter *e, const void *context) {
  const copy *c = context;
  tfcl_open_runs(e, c->outer);
  tfcl_open_runs(e, c->inner);
  tfcl_sweep_run(e, c->outer, 1, sweep_inner, c);
  tfcl_close_scope(e);
  tfcl_close_scope(e);
}

static const char *copy_text(tfcl_emitter *e, copy c) {
  c.place = fill_in(e, c.p, c.place, NULL);
  return tfcl_capture(e, write_copy, &c);
}

static const char *pack_lhs(tfcl_emitter *e, const product *p) {
  int width = p->b.width;
  if (p->b.lhs == TFCL_IN_PLACE) return "";
  if (p->b.lhs == TFCL_TRANSPOSED)
    return copy_text(
        e, (copy){p, p->depth, p->rows, width, LHS, "lhs + $AT_DEPTH * $STRIP_ROWS + $AT_ROW"});
  return copy_text(
      e, (copy){p, p->rows, p->depth, width, LHS, "lhs + $AT_ROW * $ROOM_DEPTH + $AT_DEPTH"});
}

// A vector must not straddle two panels.
static int column_width(const tfcl_nest *body, int width) {
  int inner = tfcl_innermost(body, TFCL_LOOP_N);
  bool aligned = tfcl_loops_of(body, TFCL_LOOP_N) == 1U << inner ||
                 (body->static_shapes && body->loops[inner].extent % width == 0);
  return aligned ? width : 1;
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

// Lanes of `a` and `b` in turn, from the first or the second half of each part.
static const char *interleaving_text(tfcl_emitter *e, int half, int part, int width) {
  tfcl_strbuf lanes = {.arena = e->arena};
  for (int lane = 0; lane < width; lane++)
    if (lane % part * 2 / part == half)
      tfcl_appendf(&lanes, "%sa.s%x, b.s%x", lanes.length ? ", " : "", lane, lane);
  return lanes.data;
}

static const char *pack_rhs(tfcl_emitter *e, const product *p) {
  int width = p->b.width;
  if (p->b.rhs == TFCL_PACKED)
    return copy_text(e, (copy){p, p->depth, p->columns, column_width(e->nest, width), RHS,
                               "rhs + (uint)$AT_COLUMN / $PANEL * $PANEL * $ROOM_DEPTH + "
                               "$AT_DEPTH * $PANEL + (uint)$AT_COLUMN % $PANEL"});
  if (p->b.rhs != TFCL_TRANSPOSED) return "";
  tfcl_range group = {TFCL_LOOP_N, "group", width};
  tfcl_range piece = {TFCL_LOOP_REDUCE, "piece", common_divisor(p->depth.granule, width)};
  const char *place = tfcl_format(e->arena, "staged + %s * $WIDTH + %s",
                                  tfcl_range_offset(e, group), tfcl_range_offset(e, piece));
  int part = 16 / tfcl_dtype_size(e->nest->reduction->dtype);
  tfcl_strbuf parts = {.arena = e->arena};
  for (int i = 0; i < width / part; i++)
    tfcl_appendf(&parts, "%sparts[%d]", i ? ", " : "", i * width);
  return FILL_IN(e, p, tfcl_transpose_cl, {"PART", tfcl_number_text(e, part)},
                 {"PARTS", parts.data},
                 {"STAGE", copy_text(e, (copy){p, group, piece, width, RHS, place})},
                 {"LOW_LANES", interleaving_text(e, 0, part, width)},
                 {"HIGH_LANES", interleaving_text(e, 1, part, width)});
}

// For an operand that is read in place: what the loops of some roles add to its index.
static const char *offset_text(tfcl_emitter *e, int side, uint32_t roles) {
  uint32_t loops = 0;
  for (tfcl_loop_kind role = 0; role < TFCL_LOOP_KIND_COUNT; role++)
    if (tfcl_has_bit(roles, role)) loops |= tfcl_loops_of(e->nest, role);
  return tfcl_offset_text(e, e->nest->instrs.at[tfcl_dot_operand(e->nest, side)].in[0], loops);
}

static const char *stride_text(tfcl_emitter *e, int side, tfcl_loop_kind role) {
  int index = e->nest->instrs.at[tfcl_dot_operand(e->nest, side)].in[0];
  return tfcl_stride_text(e, index, tfcl_innermost(e->nest, role));
}

// Its address at the first step of the current run, with `rest` for the row or the column.
static const char *address_text(tfcl_emitter *e, int side, const char *rest) {
  const tfcl_instr *load = &e->nest->instrs.at[tfcl_dot_operand(e->nest, side)];
  return tfcl_format(e->arena, "p%d + (%s + %s + %s)", (int)load->number,
                     tfcl_start_text(e, load->in[0]),
                     offset_text(e, side, 1 << TFCL_LOOP_BATCH | 1 << TFCL_LOOP_REDUCE), rest);
}

// Rows past the last one repeat it.
static void find_rows(tfcl_emitter *e, const void *context) {
  const product *p = context;
  if (p->b.lhs != TFCL_IN_PLACE) return;
  int count = p->b.even_rows ? 1 : p->b.tile_m;
  tfcl_emit_line(e, "int starts[%d];", count);
  tfcl_emit_line(e, "#pragma unroll");
  tfcl_open_scope(e, "for (int r = 0; r < %d; r++)", count);
  tfcl_unravel(e, tfcl_loops_of(e->nest, TFCL_LOOP_PARALLEL),
               "min(row_from + row + r, row_to - 1)");
  tfcl_emit_line(e, "starts[r] = %s;", offset_text(e, 0, 1 << TFCL_LOOP_PARALLEL));
  tfcl_close_scope(e);
}

static tfcl_tile_operand lhs_reading(tfcl_emitter *e, const product *p) {
  if (p->b.lhs == TFCL_PACKED)
    return (tfcl_tile_operand){"__local", "lhs + row * $ROOM_DEPTH + $AT_DEPTH", "1",
                               "r * $ROOM_DEPTH"};
  if (p->b.lhs == TFCL_TRANSPOSED)
    return (tfcl_tile_operand){"__local", "lhs + $AT_DEPTH * $STRIP_ROWS + row", "$STRIP_ROWS",
                               "r"};
  bool even = p->b.even_rows;
  return (tfcl_tile_operand){
      "__global", address_text(e, 0, even ? "starts[0]" : "0"), stride_text(e, 0, TFCL_LOOP_REDUCE),
      even ? tfcl_format(e->arena, "r * %s", stride_text(e, 0, TFCL_LOOP_PARALLEL)) : "starts[r]"};
}

// In place, a vector that would reach past the last column is moved back to end there.
static tfcl_tile_operand rhs_reading(tfcl_emitter *e, const product *p) {
  if (p->b.rhs == TFCL_IN_PLACE)
    return (tfcl_tile_operand){"__global", address_text(e, 1, "column_from + column"),
                               stride_text(e, 1, TFCL_LOOP_REDUCE),
                               p->b.problem.n % tfcl_panel(&p->b)
                                   ? "min(v * $WIDTH, $COLUMNS - $WIDTH - column_from - column)"
                                   : "v * $WIDTH"};
  if (p->b.rhs != TFCL_PREPACKED)
    return (tfcl_tile_operand){"__local", "rhs + column * $ROOM_DEPTH + $AT_DEPTH * $PANEL",
                               "$PANEL", "v * $WIDTH"};
  return (tfcl_tile_operand){
      "__global",
      tfcl_format(e->arena, "p%d + (column_from + column) * %s + (depth_from + $AT_DEPTH) * $PANEL",
                  (int)e->nest->instrs.at[tfcl_dot_operand(e->nest, 1)].number,
                  tfcl_size_text(e, tfcl_loop_extent(e->nest, TFCL_LOOP_REDUCE))),
      "$PANEL", "v * $WIDTH"};
}

const char *tfcl_register_tile_text(tfcl_emitter *e, tfcl_dtype dtype, int width, int rows,
                                    int vectors, tfcl_tile_operand a, tfcl_tile_operand b) {
  const char *vector =
      tfcl_memory_text(e, b.space, dtype, width, tfcl_format(e->arena, "b + %s", b.offset));
  return TFCL_EXPAND(e, tfcl_register_tile_cl, {"T", tfcl_cl_type(e, dtype, 1)},
                     {"TILE_ROWS", tfcl_number_text(e, rows)},
                     {"TILE_VECTORS", tfcl_number_text(e, vectors)}, {"A_SPACE", a.space},
                     {"A", a.start}, {"A_STEP", a.step}, {"ROW", a.offset}, {"B_SPACE", b.space},
                     {"B", b.start}, {"B_STEP", b.step}, {"VECTOR_AT", vector});
}

static void multiply(tfcl_emitter *e, const void *context) {
  const product *p = context;
  tfcl_open_runs(e, p->depth);
  tfcl_emit_line(e, "const int l%d = depth_low;", tfcl_innermost(e->nest, TFCL_LOOP_REDUCE));
  tfcl_tile_operand a = lhs_reading(e, p), b = rhs_reading(e, p);
  const char *text = tfcl_register_tile_text(e, e->nest->reduction->dtype, p->b.width, p->b.tile_m,
                                             p->b.tile_vectors, a, b);
  tfcl_emit_lines(e, fill_in(e, p, text, NULL));  // The readings have names in them too.
  tfcl_close_scope(e);
}

static const char *sum_text(tfcl_emitter *e, const product *p) {
  return FILL_IN(e, p, tfcl_accumulate_cl, {"MULTIPLY", tfcl_capture(e, multiply, p)});
}

// The sums of a vector that was moved back are as far ahead of their columns.
static const char *tail_text(tfcl_emitter *e, const product *p) {
  int64_t columns = p->b.problem.n, rest = columns % p->b.width;
  const char *place = "strip + $AT_ROW * $SUMS_STRIDE + $AT_COLUMN";
  if (p->b.rhs == TFCL_IN_PLACE && rest)
    place = tfcl_format(e->arena, "%s + (column_from + $AT_COLUMN < %d ? 0 : %d)", place,
                        (int)(columns - rest), (int)(p->b.width - rest));
  return copy_text(e, (copy){p, p->rows, p->columns, p->b.width, TAIL, place});
}

static const char *foresight_text(tfcl_emitter *e, const product *p) {
  tfcl_range rows = {TFCL_LOOP_PARALLEL, "high", p->b.tile_m};
  tfcl_range columns = {TFCL_LOOP_N, "wide", tfcl_panel(&p->b)};
  return copy_text(e, (copy){p, rows, columns, p->b.width, FORESIGHT, ""});
}

void tfcl_schedule_cpu_dot(tfcl_emitter *e) {
  const tfcl_cpu_tile_config b = tfcl_choose_cpu_config(e->nest, e->target);
  product p = {b,
               {TFCL_LOOP_PARALLEL, "row", b.strip},
               {TFCL_LOOP_N, "column", b.block.n},
               {TFCL_LOOP_REDUCE, "depth",
                common_divisor(b.block.k, e->nest->reduction->reduction.split_size)}};
  p.sizes[0] = tfcl_size_text(e, b.problem.m);
  p.sizes[1] = tfcl_size_text(e, b.problem.n);
  int64_t row_blocks = tfcl_ceil_div(b.problem.m, b.block.m);
  int64_t column_blocks = tfcl_ceil_div(b.problem.n, b.block.n);
  int64_t blocks = b.slabs * row_blocks * column_blocks;
  int64_t cut = tfcl_min_i64(blocks, e->target->compute_units);
  int64_t slice_rows = tfcl_round_up(tfcl_ceil_div(b.block.m, b.slices), b.strip);
  tfcl_declare_tasks(e, blocks + cut * (b.slices - 1));
  tfcl_scratch scratch = tfcl_scratch_of(&b);
  e->scratch_bytes = (scratch.lhs + scratch.rhs + scratch.staged + scratch.sums) *
                     tfcl_dtype_size(e->nest->reduction->dtype);
  tfcl_emit_lines(
      e,
      FILL_IN(e, &p, tfcl_dot_cpu_cl, {"RHS_SIZE", tfcl_number_text(e, scratch.rhs)},
              {"STAGED_SIZE", tfcl_number_text(e, scratch.staged)},
              {"SUMS_SIZE", tfcl_number_text(e, scratch.sums)},
              {"BLOCK_ROWS", tfcl_size_text(e, b.block.m)},
              {"BLOCK_COLUMNS", tfcl_size_text(e, b.block.n)},
              {"BLOCK_DEPTH", tfcl_size_text(e, b.block.k)},
              {"ROW_BLOCKS", tfcl_size_text(e, row_blocks)},
              {"COLUMN_BLOCKS", tfcl_size_text(e, column_blocks)},
              {"UNCUT", tfcl_size_text(e, blocks - cut)}, {"SLICES", tfcl_size_text(e, b.slices)},
              {"SLICE_ROWS", tfcl_size_text(e, slice_rows)},
              {"ENTER_SLAB", tfcl_capture(e, tfcl_declare_batch, NULL)},
              {"PACK_LHS", pack_lhs(e, &p)}, {"PACK_RHS", pack_rhs(e, &p)},
              {"FIND_ROWS", tfcl_capture(e, find_rows, &p)}, {"SUM", sum_text(e, &p)},
              {"TAIL", tail_text(e, &p)}, {"FORESEE", foresight_text(e, &p)}));
}
