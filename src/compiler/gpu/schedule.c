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
  int loop = tfcl_innermost(e->nest, TFCL_LOOP_PARALLEL);
  while (width > 1 && (!e->nest->static_shapes || e->nest->loops[loop].extent % width)) width /= 2;
  int64_t vectors = tfcl_loop_extent(e->nest, TFCL_LOOP_PARALLEL) / width;
  e->groups = tfcl_ceil_div(vectors, e->group_size);
  tfcl_emit_line(e, "const int item = get_global_id(0);");
  tfcl_open_scope(e, "if (item < %s)", tfcl_size_text(e, vectors));
  tfcl_unravel(e, tfcl_loops_of(e->nest, TFCL_LOOP_PARALLEL),
               tfcl_format(e->arena, "item * %d", width));
  e->width = width, e->vector_loop = loop;
  tfcl_store_results(e);
  tfcl_close_scope(e);
}

// How many work-items share one result: a power of two.
static int64_t choose_lanes(const tfcl_emitter *e) {
  int64_t results = tfcl_loop_extent(e->nest, TFCL_LOOP_PARALLEL),
          length = tfcl_split_size(e->nest);
  bool rows = tfcl_reduces_rows(e->nest);
  int64_t most = rows ? e->group_size : e->group_size / tfcl_min_i64(results, COALESCED);
  int64_t wanted = length / POINTS_PER_LANE, lanes = 1;
  if (rows) wanted = tfcl_max_i64(wanted, tfcl_min_i64(length, COALESCED));
  while (2 * lanes <= tfcl_min_i64(most, wanted)) lanes *= 2;
  return lanes;
}

static void write_pass(tfcl_emitter *e, int pass, bool shared) {
  const tfcl_nest *body = e->nest;
  tfcl_begin_pass(e, pass);
  tfcl_open_scope(e, "for (int point = fold_from + lane; point < fold_to && busy; point += lanes)");
  tfcl_unravel(e, tfcl_loops_of(body, TFCL_LOOP_REDUCE), "point");
  tfcl_continue_pass(e, pass, "v");
  tfcl_close_scope(e);
  for (int i = 0; i < body->instrs.count && shared; i++) {
    const tfcl_instr *total = &body->instrs.at[i];
    if (!tfcl_is_accumulated_in(body, i, pass)) continue;
    tfcl_emit_lines(
        e, TFCL_EXPAND(e, tfcl_reduce_gpu_cl, {"T", tfcl_cl_type(e, total->dtype, 1)},
                       {"TOTAL", e->names[i]},
                       {"COMBINE", tfcl_combine(e, total->op, total->dtype, 1, "own", "other")}));
  }
}

static void schedule_reduction(tfcl_emitter *e) {
  const tfcl_nest *body = e->nest;
  int64_t results = tfcl_loop_extent(body, TFCL_LOOP_PARALLEL), lanes = choose_lanes(e);
  int64_t shares = tfcl_ceil_div(results, e->group_size / lanes);
  e->groups = shares * tfcl_loop_extent(body, TFCL_LOOP_SPLIT);
  tfcl_emit_lines(
      e, TFCL_EXPAND(
             e,
             "__local ulong exchange[$GROUP];\n"
             "const int item = get_local_id(0), task = get_group_id(0), lanes = $LANES;\n"
             "const int slots = $GROUP / lanes, spacing = $ROWS ? 1 : slots;\n"
             "const int lane = item / spacing % lanes, chunk = task / $SHARES;\n"
             "const int slot = task % $SHARES * slots + ($ROWS ? item / lanes : item % slots);\n"
             "const int busy = slot < $RESULTS;",
             {"GROUP", tfcl_number_text(e, e->group_size)},
             {"ROWS", tfcl_number_text(e, tfcl_reduces_rows(body))},
             {"LANES", tfcl_size_text(e, lanes)}, {"SHARES", tfcl_size_text(e, shares)},
             {"RESULTS", tfcl_size_text(e, results)}));
  tfcl_declare_split(e, "chunk");
  // Idle items must reach the barriers too. They stand in for the group's first result.
  tfcl_unravel(e, tfcl_loops_of(body, TFCL_LOOP_PARALLEL), "busy ? slot : slot - slot % slots");
  bool shared = lanes > 1 || !body->static_shapes || results % e->group_size;
  for (int pass = 0; pass < body->passes; pass++) write_pass(e, pass, shared);
  tfcl_open_scope(e, "if (busy && lane == 0)");
  tfcl_store_results(e);
  tfcl_close_scope(e);
}

static void load_operand(tfcl_emitter *e, const void *side) {
  const tfcl_nest *body = e->nest;
  bool right = *(const int *)side;
  tfcl_unravel(e, tfcl_loops_of(body, right ? TFCL_LOOP_N : TFCL_LOOP_PARALLEL),
               right ? "column_from + column" : "row_from + row");
  tfcl_unravel(e, tfcl_loops_of(body, TFCL_LOOP_REDUCE), "depth_from + k");
  tfcl_emit_line(e, "staged = %s;", tfcl_value_text(e, tfcl_dot_operand(body, right), 1));
}

static void finish(tfcl_emitter *e, const void *unused) {
  (void)unused;
  tfcl_unravel(e, tfcl_loops_of(e->nest, TFCL_LOOP_PARALLEL), "row_from + row");
  tfcl_unravel(e, tfcl_loops_of(e->nest, TFCL_LOOP_N), "column_from + column");
  tfcl_bind_name(e, tfcl_dot_accumulator(e->nest), "sums[i].each[j]");
  tfcl_store_results(e);
}

static void schedule_dot(tfcl_emitter *e, tfcl_gpu_tile_config tiling) {
  static const int left = 0, right = 1;
  const tfcl_nest *body = e->nest;
  const uint8_t *knobs = tiling.params;
  tfcl_dtype dtype = body->reduction->dtype;
  int64_t rows = tfcl_loop_extent(body, TFCL_LOOP_PARALLEL),
          columns = tfcl_loop_extent(body, TFCL_LOOP_N);
  int64_t depth = knobs[TFCL_TILE_K] / (tfcl_dtype_size(dtype) == 8 ? 2 : 1);
  int column_vector = knobs[TFCL_VECTOR],
      row_vector = (int)tfcl_min_i64(column_vector, knobs[TFCL_ITEM_M]);
  int64_t row_tiles = tfcl_ceil_div(rows, tfcl_tile_m(tiling));
  int64_t column_tiles = tfcl_ceil_div(columns, tfcl_tile_n(tiling));
  e->groups = tfcl_loop_extent(body, TFCL_LOOP_SPLIT) * tfcl_loop_extent(body, TFCL_LOOP_BATCH) *
              row_tiles * column_tiles;
  bool lhs_along_depth =
      !tfcl_is_contiguous_along(body, left, TFCL_LOOP_PARALLEL, TFCL_LOOP_REDUCE);
  bool rhs_along_depth = tfcl_is_contiguous_along(body, right, TFCL_LOOP_REDUCE, TFCL_LOOP_N);
  tfcl_emit_lines(
      e, TFCL_EXPAND(e, tfcl_dot_gpu_cl, {"T", tfcl_cl_type(e, dtype, 1)},
                     {"MULTIPLY_ADD", e->target->slow_fma ? "mad" : "fma"},
                     {"ROW_VECTOR", tfcl_cl_type(e, dtype, row_vector)},
                     {"COLUMN_VECTOR", tfcl_cl_type(e, dtype, column_vector)},
                     {"ROW_LANES", tfcl_number_text(e, row_vector)},
                     {"COLUMN_LANES", tfcl_number_text(e, column_vector)},
                     {"GROUP_ROWS", tfcl_number_text(e, knobs[TFCL_GROUP_M])},
                     {"GROUP_COLUMNS", tfcl_number_text(e, knobs[TFCL_GROUP_N])},
                     {"ITEM_ROWS", tfcl_number_text(e, knobs[TFCL_ITEM_M])},
                     {"ITEM_COLUMNS", tfcl_number_text(e, knobs[TFCL_ITEM_N])},
                     {"DEPTH", tfcl_number_text(e, depth)},
                     {"LHS_ALONG_DEPTH", tfcl_number_text(e, lhs_along_depth)},
                     {"RHS_ALONG_DEPTH", tfcl_number_text(e, rhs_along_depth)},
                     {"ROWS", tfcl_size_text(e, rows)}, {"COLUMNS", tfcl_size_text(e, columns)},
                     {"ROW_TILES", tfcl_size_text(e, row_tiles)},
                     {"COLUMN_TILES", tfcl_size_text(e, column_tiles)},
                     {"ENTER_SLAB", tfcl_capture(e, tfcl_declare_batch, NULL)},
                     {"LOAD_LHS", tfcl_capture(e, load_operand, &left)},
                     {"LOAD_RHS", tfcl_capture(e, load_operand, &right)},
                     {"TAIL", tfcl_capture(e, finish, NULL)}));
}

void tfcl_schedule_gpu(tfcl_emitter *e) {
  tfcl_gpu_tile_config tiling =
      tfcl_choose_gpu_config(e->target, e->nest->reduction, e->nest->static_shapes);
  e->group_size = tfcl_group_items(tiling);
  if (!e->nest->reduction)
    schedule_elementwise(e, tiling.params[TFCL_VECTOR]);
  else if (e->nest->reduction->op == TFCL_DOT)
    schedule_dot(e, tiling);
  else
    schedule_reduction(e);
}
