// schedule_cpu_dot.c: chooses the blocks for templates/dot_cpu.cl, and writes its packing and tail.
#include "compiler/runs.h"

enum {
  SCRATCH_BYTES = 448 << 10,  // What a core's second-level cache is trusted to hold.
  MAX_DEPTH = 256,
  MAX_COLUMNS = 128,
  MAX_ROWS = 384,
  DEPTH_MAJOR_STRIP = 48,  // A multiple of every tile height and vector width.
  TASKS_PER_UNIT = 4,
};

typedef struct {
  int64_t rows, columns, depth;
} extents;

typedef struct {
  int width, tile_rows, tile_vectors;
  bool depth_major;  // The left operand lies along its rows, and is packed that way.
  int64_t strip;     // Rows packed at a time.
  extents room;      // What the scratch arrays hold; it never depends on sizes that are arguments.
  extents block;     // What one work-item takes, and the depth of one step.
  tfcl_range rows, columns, depth;
} blocking;

static int64_t panel_columns(const blocking *b) { return (int64_t)b->tile_vectors * b->width; }

static int64_t scratch_elements(const blocking *b) {
  return (b->strip + b->room.columns) * b->room.depth + b->room.rows * b->room.columns;
}

// The equal pieces, each at most `most` and a multiple of `multiple`, that cover `total`.
static int64_t even_share(int64_t total, int64_t most, int64_t multiple) {
  most = tfcl_most(most / multiple, 1) * multiple;
  return tfcl_round_up(tfcl_ceil_div(total, tfcl_ceil_div(total, most)), multiple);
}

static void choose_tile(const tfcl_emitter *e, const extents *whole, blocking *b) {
  const tfcl_body *body = e->body;
  b->width = e->target->vector_width * 4 / tfcl_dtype_size(body->fold->dtype);
  // Twelve sums, two vectors and one broadcast fill sixteen registers.
  b->tile_vectors = body->literal && whole->columns <= b->width ? 1 : 2;
  if (body->fold->fold.panel) b->tile_vectors = (int)body->fold->fold.panel / b->width;
  b->tile_rows = 12 / b->tile_vectors;
  if (body->literal && whole->rows < b->tile_rows) b->tile_rows = (int)whole->rows;
  b->depth_major = tfcl_lies_along(body, 0, TFCL_KEPT, TFCL_FOLDED);
  b->strip = b->depth_major ? tfcl_round_up(DEPTH_MAJOR_STRIP, b->tile_rows) : b->tile_rows;
}

static void choose_room(const tfcl_emitter *e, const extents *whole, blocking *b) {
  b->room = (extents){MAX_ROWS, MAX_COLUMNS, MAX_DEPTH};
  if (e->body->literal) {
    b->room.columns = even_share(whole->columns, MAX_COLUMNS, panel_columns(b));
    // A narrow result leaves room for more depth.
    if (!b->depth_major)
      b->room.depth = tfcl_least(3L * MAX_DEPTH, MAX_DEPTH * 160L / b->room.columns);
    b->room.depth = tfcl_least(b->room.depth, tfcl_round_up(whole->depth, 16));
  }
  int64_t budget = tfcl_least(e->target->local_bytes - 256, SCRATCH_BYTES) /
                   tfcl_dtype_size(e->body->fold->dtype);
  b->room.rows = tfcl_round_up(b->room.rows, b->strip);
  while (scratch_elements(b) > budget) {
    extents before = b->room;
    b->room.rows = tfcl_round_up(before.rows / 2, b->strip);
    b->room.columns = tfcl_round_up(before.columns / 2, panel_columns(b));
    b->room.depth = tfcl_most(before.depth / 2, 1);
    if (before.depth == 1) break;
  }
}

static void choose_block(const tfcl_emitter *e, const extents *whole, int64_t slabs, blocking *b) {
  const tfcl_body *body = e->body;
  int64_t run = body->loops[tfcl_innermost(body, TFCL_FOLDED)].extent;
  int64_t multiple = run <= b->room.depth ? run : tfcl_least(16, b->room.depth);
  b->block.depth = even_share(whole->depth, b->room.depth, multiple);
  b->block.columns = even_share(whole->columns, b->room.columns, panel_columns(b));

  // Tall blocks pack the right operand least often, but every core needs the same share.
  int64_t others = slabs * tfcl_ceil_div(whole->columns, b->block.columns);
  int64_t units = e->target->units;
  int64_t blocks =
      tfcl_most(tfcl_ceil_div(units, others),
                tfcl_least(tfcl_ceil_div(TASKS_PER_UNIT * units, others), whole->rows / MAX_ROWS));
  if (whole->depth > b->block.depth)
    blocks = tfcl_most(blocks, tfcl_ceil_div(whole->rows, b->room.rows));
  while (blocks * others % units && blocks * others < 2L * TASKS_PER_UNIT * units) blocks++;
  b->block.rows = tfcl_round_up(tfcl_ceil_div(whole->rows, blocks), b->strip);

  int64_t step = b->block.depth, chunk = body->fold->fold.chunk;
  while (chunk) {  // Ranges of depth start at multiples of both.
    int64_t rest = step % chunk;
    step = chunk, chunk = rest;
  }
  b->rows = (tfcl_range){TFCL_KEPT, "row", b->strip};
  b->columns = (tfcl_range){TFCL_COLUMN, "column", b->block.columns};
  b->depth = (tfcl_range){TFCL_FOLDED, "depth", step};
}

// One of the three copies between a block and scratch memory.
typedef struct {
  const blocking *b;
  tfcl_range outer, inner;
  int width;
  void (*visit)(tfcl_emitter *, const void *);
} copy;

static void sweep_inner(tfcl_emitter *e, const void *context) {
  const copy *c = context;
  tfcl_sweep_run(e, c->inner, tfcl_sweep_width(e, c->inner.role, c->width), c->visit, c->b);
}

static void write_copy(tfcl_emitter *e, const void *context) {
  const copy *c = context;
  tfcl_open_runs(e, c->outer);
  tfcl_open_runs(e, c->inner);
  tfcl_sweep_run(e, c->outer, 1, sweep_inner, c);
  tfcl_close(e);
  tfcl_close(e);
}

// The current element or vector of a scratch array.
static const char *scratch_at(tfcl_emitter *e, const blocking *b, const char *template) {
  const char *pointer = TFCL_EXPAND(
      e, template, {"ROW", tfcl_range_offset(e, b->rows)},
      {"COLUMN", tfcl_range_offset(e, b->columns)}, {"DEPTH", tfcl_range_offset(e, b->depth)},
      {"STRIP", tfcl_number_text(e, b->strip)}, {"PANEL", tfcl_number_text(e, panel_columns(b))},
      {"ROOM_DEPTH", tfcl_number_text(e, b->room.depth)},
      {"ROOM_COLUMNS", tfcl_number_text(e, b->room.columns)});
  return tfcl_memory_text(e, "__local", e->body->fold->dtype, e->width, pointer);
}

static void pack(tfcl_emitter *e, const blocking *b, int side, const char *where) {
  int operand = e->body->instrs.at[tfcl_dot_total(e->body)].in[side];
  const char *value = tfcl_value_text(e, operand, e->width);
  tfcl_line(e, "%s = %s;", scratch_at(e, b, where), value);
}

static void pack_lhs(tfcl_emitter *e, const void *context) {
  const blocking *b = context;
  pack(e, b, 0,
       b->depth_major ? "lhs + $DEPTH * $STRIP + $ROW" : "lhs + $ROW * $ROOM_DEPTH + $DEPTH");
}

static void pack_rhs(tfcl_emitter *e, const void *b) {
  pack(e, b, 1,
       "rhs + ($COLUMN & -$PANEL) * $ROOM_DEPTH + $DEPTH * $PANEL + ($COLUMN & ($PANEL - 1))");
}

static void finish(tfcl_emitter *e, const void *b) {
  tfcl_line(e, "const %s sum = %s;", tfcl_type(e, e->body->fold->dtype, e->width),
            scratch_at(e, b, "strip + $ROW * $ROOM_COLUMNS + $COLUMN"));
  tfcl_name(e, tfcl_dot_total(e->body), "sum");
  tfcl_store_results(e);
}

// A vector must not straddle two panels.
static int column_width(const tfcl_body *body, const blocking *b) {
  int inner = tfcl_innermost(body, TFCL_COLUMN);
  bool aligned = tfcl_role_loops(body, TFCL_COLUMN) == 1U << inner ||
                 (body->literal && body->loops[inner].extent % b->width == 0);
  return aligned ? b->width : 1;
}

// Where the tile's columns begin, at the first step of the current depth.
static const char *panel_text(tfcl_emitter *e, const blocking *b) {
  const tfcl_body *body = e->body;
  if (!body->fold->fold.panel)
    return tfcl_format(e->arena, "rhs + column * %d", (int)b->room.depth);
  int operand = (int)body->instrs.at[body->instrs.at[tfcl_dot_total(body)].in[1]].number;
  return tfcl_format(e->arena, "p%d + (column_from + column) * %s + depth_from * %d", operand,
                     tfcl_size_text(e, tfcl_role_extent(body, TFCL_FOLDED)), (int)panel_columns(b));
}

void tfcl_schedule_cpu_dot(tfcl_emitter *e) {
  const tfcl_body *body = e->body;
  extents whole = {tfcl_role_extent(body, TFCL_KEPT), tfcl_role_extent(body, TFCL_COLUMN),
                   tfcl_chunk_length(body)};
  int64_t slabs = tfcl_role_extent(body, TFCL_CHUNK) * tfcl_role_extent(body, TFCL_BATCH);
  blocking b;
  choose_tile(e, &whole, &b);
  choose_room(e, &whole, &b);
  choose_block(e, &whole, slabs, &b);
  int64_t row_blocks = tfcl_ceil_div(whole.rows, b.block.rows);
  int64_t column_blocks = tfcl_ceil_div(whole.columns, b.block.columns);
  e->groups = slabs * row_blocks * column_blocks;
  e->group_size = 1;

  copy lhs = {&b, b.rows, b.depth, b.width, pack_lhs};
  if (b.depth_major) lhs.outer = b.depth, lhs.inner = b.rows;
  copy rhs = {&b, b.depth, b.columns, column_width(body, &b), pack_rhs};
  if (tfcl_lies_along(body, 1, TFCL_FOLDED, TFCL_COLUMN))
    rhs = (copy){&b, b.columns, b.depth, 1, pack_rhs};
  bool packed = body->fold->fold.panel;
  copy tail = {&b, b.rows, b.columns, b.width, finish};
  tfcl_lines(
      e, TFCL_EXPAND(e, tfcl_dot_cpu_cl, {"T", tfcl_type(e, body->fold->dtype, 1)},
                     {"VECTOR", tfcl_type(e, body->fold->dtype, b.width)},
                     {"WIDTH", tfcl_number_text(e, b.width)},
                     {"TILE_ROWS", tfcl_number_text(e, b.tile_rows)},
                     {"TILE_VECTORS", tfcl_number_text(e, b.tile_vectors)},
                     {"STRIP_ROWS", tfcl_number_text(e, b.strip)},
                     {"LHS_SIZE", tfcl_number_text(e, b.strip * b.room.depth)},
                     {"LHS_ROW_STRIDE", tfcl_number_text(e, b.depth_major ? 1 : b.room.depth)},
                     {"LHS_DEPTH_STRIDE", tfcl_number_text(e, b.depth_major ? b.strip : 1)},
                     {"RHS_SIZE", tfcl_number_text(e, b.room.depth * b.room.columns)},
                     {"PANEL_SPACE", packed ? "__global" : "__local"}, {"PANEL", panel_text(e, &b)},
                     {"SUMS_SIZE", tfcl_number_text(e, b.room.rows * b.room.columns)},
                     {"SUMS_STRIDE", tfcl_number_text(e, b.room.columns)},
                     {"ROWS", tfcl_size_text(e, whole.rows)},
                     {"COLUMNS", tfcl_size_text(e, whole.columns)},
                     {"BLOCK_ROWS", tfcl_size_text(e, b.block.rows)},
                     {"BLOCK_COLUMNS", tfcl_size_text(e, b.block.columns)},
                     {"BLOCK_DEPTH", tfcl_size_text(e, b.block.depth)},
                     {"ROW_BLOCKS", tfcl_size_text(e, row_blocks)},
                     {"COLUMN_BLOCKS", tfcl_size_text(e, column_blocks)},
                     {"ENTER_SLAB", tfcl_capture(e, tfcl_enter_slab, NULL)},
                     {"PACK_LHS", tfcl_capture(e, write_copy, &lhs)},
                     {"PACK_RHS", packed ? "" : tfcl_capture(e, write_copy, &rhs)},
                     {"TAIL", tfcl_capture(e, write_copy, &tail)}));
}
