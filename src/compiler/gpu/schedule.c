// schedule.c: kernels for graphics cards. Neighbouring work-items take neighbouring
// addresses, in groups and vectors that the tiling gives.
#include "compiler/gpu/gpu.h"
#include "compiler/gpu/tile_config.h"

extern const char tfcl_dot_gpu_cl[], tfcl_reduce_gpu_cl[];

enum {
  COALESCED = 32,       // How many neighbouring items make a full memory transaction.
  POINTS_PER_LANE = 8,  // A reduction gives each work-item at least this many points.
};

static void schedule_elementwise(tfcl_emitter *e, int width) {
  int loop = tfcl_innermost(e->body, TFCL_KEPT);
  while (width > 1 && (!e->body->literal || e->body->loops[loop].extent % width)) width /= 2;
  int64_t vectors = tfcl_role_extent(e->body, TFCL_KEPT) / width;
  e->groups = tfcl_ceil_div(vectors, e->group_size);
  tfcl_line(e, "const int item = get_global_id(0);");
  tfcl_open(e, "if (item < %s)", tfcl_size_text(e, vectors));
  tfcl_unravel(e, tfcl_role_loops(e->body, TFCL_KEPT), tfcl_format(e->arena, "item * %d", width));
  e->width = width, e->vector_loop = loop;
  tfcl_store_results(e);
  tfcl_close(e);
}

// How many work-items share one result: a power of two.
static int64_t choose_lanes(const tfcl_emitter *e) {
  int64_t results = tfcl_role_extent(e->body, TFCL_KEPT), length = tfcl_chunk_length(e->body);
  bool rows = tfcl_folds_rows(e->body);
  int64_t most = rows ? e->group_size : e->group_size / tfcl_least(results, COALESCED);
  int64_t wanted = length / POINTS_PER_LANE, lanes = 1;
  if (rows) wanted = tfcl_most(wanted, tfcl_least(length, COALESCED));
  while (2 * lanes <= tfcl_least(most, wanted)) lanes *= 2;
  return lanes;
}

static void write_pass(tfcl_emitter *e, int pass, bool shared) {
  const tfcl_body *body = e->body;
  tfcl_begin_pass(e, pass);
  tfcl_open(e, "for (int point = fold_from + lane; point < fold_to && busy; point += lanes)");
  tfcl_unravel(e, tfcl_role_loops(body, TFCL_FOLDED), "point");
  tfcl_continue_pass(e, pass, "v");
  tfcl_close(e);
  for (int i = 0; i < body->instrs.count && shared; i++) {
    const tfcl_instr *total = &body->instrs.at[i];
    if (!tfcl_is_total_of(body, i, pass)) continue;
    tfcl_lines(
        e, TFCL_EXPAND(e, tfcl_reduce_gpu_cl, {"T", tfcl_type(e, total->dtype, 1)},
                       {"TOTAL", e->names[i]},
                       {"COMBINE", tfcl_combine(e, total->op, total->dtype, 1, "own", "other")}));
  }
}

static void schedule_reduction(tfcl_emitter *e) {
  const tfcl_body *body = e->body;
  int64_t results = tfcl_role_extent(body, TFCL_KEPT), lanes = choose_lanes(e);
  int64_t shares = tfcl_ceil_div(results, e->group_size / lanes);
  e->groups = shares * tfcl_role_extent(body, TFCL_CHUNK);
  tfcl_lines(
      e,
      TFCL_EXPAND(
          e,
          "__local ulong exchange[$GROUP];\n"
          "const int item = get_local_id(0), task = get_group_id(0), lanes = $LANES;\n"
          "const int slots = $GROUP / lanes, spacing = $ROWS ? 1 : slots;\n"
          "const int lane = item / spacing % lanes, chunk = task / $SHARES;\n"
          "const int slot = task % $SHARES * slots + ($ROWS ? item / lanes : item % slots);\n"
          "const int busy = slot < $RESULTS;",
          {"GROUP", tfcl_number_text(e, e->group_size)},
          {"ROWS", tfcl_number_text(e, tfcl_folds_rows(body))}, {"LANES", tfcl_size_text(e, lanes)},
          {"SHARES", tfcl_size_text(e, shares)}, {"RESULTS", tfcl_size_text(e, results)}));
  tfcl_declare_chunk(e, "chunk");
  // Idle items must reach the barriers too. They stand in for the group's first result.
  tfcl_unravel(e, tfcl_role_loops(body, TFCL_KEPT), "busy ? slot : slot - slot % slots");
  bool shared = lanes > 1 || !body->literal || results % e->group_size;
  for (int pass = 0; pass < body->passes; pass++) write_pass(e, pass, shared);
  tfcl_open(e, "if (busy && lane == 0)");
  tfcl_store_results(e);
  tfcl_close(e);
}

static void load_operand(tfcl_emitter *e, const void *side) {
  const tfcl_body *body = e->body;
  bool right = *(const int *)side;
  tfcl_unravel(e, tfcl_role_loops(body, right ? TFCL_COLUMN : TFCL_KEPT),
               right ? "column_from + column" : "row_from + row");
  tfcl_unravel(e, tfcl_role_loops(body, TFCL_FOLDED), "depth_from + k");
  tfcl_line(e, "staged = %s;", tfcl_value_text(e, tfcl_dot_operand(body, right), 1));
}

static void finish(tfcl_emitter *e, const void *unused) {
  (void)unused;
  tfcl_unravel(e, tfcl_role_loops(e->body, TFCL_KEPT), "row_from + row");
  tfcl_unravel(e, tfcl_role_loops(e->body, TFCL_COLUMN), "column_from + column");
  tfcl_name(e, tfcl_dot_total(e->body), "sums[i].each[j]");
  tfcl_store_results(e);
}

static void schedule_dot(tfcl_emitter *e, tfcl_tiling tiling) {
  static const int left = 0, right = 1;
  const tfcl_body *body = e->body;
  const uint8_t *knobs = tiling.knobs;
  tfcl_dtype dtype = body->fold->dtype;
  int64_t rows = tfcl_role_extent(body, TFCL_KEPT), columns = tfcl_role_extent(body, TFCL_COLUMN);
  int64_t depth = knobs[TFCL_STAGED_DEPTH] / (tfcl_dtype_size(dtype) == 8 ? 2 : 1);
  int column_vector = knobs[TFCL_VECTOR],
      row_vector = (int)tfcl_least(column_vector, knobs[TFCL_ITEM_ROWS]);
  int64_t row_tiles = tfcl_ceil_div(rows, tfcl_tile_rows(tiling));
  int64_t column_tiles = tfcl_ceil_div(columns, tfcl_tile_columns(tiling));
  e->groups = tfcl_role_extent(body, TFCL_CHUNK) * tfcl_role_extent(body, TFCL_BATCH) * row_tiles *
              column_tiles;
  bool lhs_along_depth = !tfcl_lies_along(body, left, TFCL_KEPT, TFCL_FOLDED);
  bool rhs_along_depth = tfcl_lies_along(body, right, TFCL_FOLDED, TFCL_COLUMN);
  tfcl_lines(e,
             TFCL_EXPAND(e, tfcl_dot_gpu_cl, {"T", tfcl_type(e, dtype, 1)},
                         {"MULTIPLY_ADD", e->target->slow_fma ? "mad" : "fma"},
                         {"ROW_VECTOR", tfcl_type(e, dtype, row_vector)},
                         {"COLUMN_VECTOR", tfcl_type(e, dtype, column_vector)},
                         {"ROW_LANES", tfcl_number_text(e, row_vector)},
                         {"COLUMN_LANES", tfcl_number_text(e, column_vector)},
                         {"GROUP_ROWS", tfcl_number_text(e, knobs[TFCL_GROUP_ROWS])},
                         {"GROUP_COLUMNS", tfcl_number_text(e, knobs[TFCL_GROUP_COLUMNS])},
                         {"ITEM_ROWS", tfcl_number_text(e, knobs[TFCL_ITEM_ROWS])},
                         {"ITEM_COLUMNS", tfcl_number_text(e, knobs[TFCL_ITEM_COLUMNS])},
                         {"DEPTH", tfcl_number_text(e, depth)},
                         {"LHS_ALONG_DEPTH", tfcl_number_text(e, lhs_along_depth)},
                         {"RHS_ALONG_DEPTH", tfcl_number_text(e, rhs_along_depth)},
                         {"ROWS", tfcl_size_text(e, rows)}, {"COLUMNS", tfcl_size_text(e, columns)},
                         {"ROW_TILES", tfcl_size_text(e, row_tiles)},
                         {"COLUMN_TILES", tfcl_size_text(e, column_tiles)},
                         {"ENTER_SLAB", tfcl_capture(e, tfcl_enter_slab, NULL)},
                         {"LOAD_LHS", tfcl_capture(e, load_operand, &left)},
                         {"LOAD_RHS", tfcl_capture(e, load_operand, &right)},
                         {"TAIL", tfcl_capture(e, finish, NULL)}));
}

void tfcl_schedule_gpu(tfcl_emitter *e) {
  tfcl_tiling tiling = tfcl_choose_tiling(e->target, e->body->fold, e->body->literal);
  e->group_size = tfcl_group_items(tiling);
  if (!e->body->fold)
    schedule_elementwise(e, tiling.knobs[TFCL_VECTOR]);
  else if (e->body->fold->op == TFCL_DOT)
    schedule_dot(e, tiling);
  else
    schedule_reduction(e);
}
