// schedule.c: kernels for GPUs: coalesced accesses, with sizes from the tile config.
#include "compiler/gpu/gpu.h"

extern const char tfcl_dot_gpu_cl[], tfcl_reduce_gpu_cl[];

enum {
  COALESCED = 32,         // How many adjacent work-items make a full memory transaction.
  ELEMENTS_PER_LANE = 8,  // A reduction gives each work-item at least this many elements.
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
  int64_t limit = rows ? e->group_size : e->group_size / tfcl_min_i64(results, COALESCED);
  int64_t wanted = length / ELEMENTS_PER_LANE, lanes = 1;
  if (rows) wanted = tfcl_max_i64(wanted, tfcl_min_i64(length, COALESCED));
  while (2 * lanes <= tfcl_min_i64(limit, wanted)) lanes *= 2;
  return lanes;
}

static void write_pass(tfcl_emitter *e, int pass, bool shared) {
  const tfcl_nest *nest = e->nest;
  tfcl_begin_pass(e, pass);
  tfcl_open_scope(
      e, "for (int index = reduce_from + lane; index < reduce_to && active; index += lanes)");
  tfcl_unravel(e, tfcl_loops_of(nest, TFCL_LOOP_REDUCE), "index");
  tfcl_pass_iteration(e, pass, "v");
  tfcl_close_scope(e);
  for (int i = 0; i < nest->instrs.count && shared; i++) {
    const tfcl_instr *acc = &nest->instrs.at[i];
    if (!tfcl_is_accumulated_in(nest, i, pass)) continue;
    TFCL_EMIT(e, tfcl_reduce_gpu_cl, {"T", tfcl_cl_type(e, acc->dtype, 1)}, {"ACC", e->names[i]},
              {"COMBINE", tfcl_combine(e, acc->op, acc->dtype, 1, "own", "other")});
  }
}

static void schedule_reduction(tfcl_emitter *e) {
  const tfcl_nest *nest = e->nest;
  int64_t results = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL), lanes = choose_lanes(e);
  int64_t blocks = tfcl_ceil_div(results, e->group_size / lanes);
  e->groups = blocks * tfcl_loop_extent(nest, TFCL_LOOP_SPLIT);
  TFCL_EMIT(e,
            "__local ulong workspace[$GROUP];\n"
            "const int item = get_local_id(0), task = get_group_id(0), lanes = $LANES;\n"
            "const int slots = $GROUP / lanes, lane_stride = $BY_ROW ? 1 : slots;\n"
            "const int lane = item / lane_stride % lanes, split = task / $BLOCKS;\n"
            "const int slot = task % $BLOCKS * slots + ($BY_ROW ? item / lanes : item % slots);\n"
            "const int active = slot < $RESULTS;",
            TFCL_NUMBER(GROUP, e->group_size), TFCL_NUMBER(BY_ROW, tfcl_reduces_rows(nest)),
            TFCL_SIZE(LANES, lanes), TFCL_SIZE(BLOCKS, blocks), TFCL_SIZE(RESULTS, results));
  tfcl_declare_split(e, "split");
  // Idle work-items must reach the barriers too. They use the work-group's first result.
  tfcl_unravel(e, tfcl_loops_of(nest, TFCL_LOOP_PARALLEL), "active ? slot : slot - slot % slots");
  bool shared = lanes > 1 || !nest->static_shapes || results % e->group_size;
  for (int pass = 0; pass < nest->passes; pass++) write_pass(e, pass, shared);
  tfcl_open_scope(e, "if (active && lane == 0)");
  tfcl_store_results(e);
  tfcl_close_scope(e);
}

static void load_operand(tfcl_emitter *e, const void *side) {
  const tfcl_nest *nest = e->nest;
  bool is_rhs = *(const int *)side;
  tfcl_unravel(e, tfcl_loops_of(nest, is_rhs ? TFCL_LOOP_N : TFCL_LOOP_PARALLEL),
               is_rhs ? "n_from + n_offset" : "m_from + m_offset");
  tfcl_unravel(e, tfcl_loops_of(nest, TFCL_LOOP_REDUCE), "k_from + k");
  tfcl_emit_line(e, "element = %s;", tfcl_value_text(e, tfcl_dot_operand(nest, is_rhs), 1));
}

static void write_epilogue(tfcl_emitter *e, const void *unused) {
  (void)unused;
  tfcl_unravel(e, tfcl_loops_of(e->nest, TFCL_LOOP_PARALLEL), "m_from + m_offset");
  tfcl_unravel(e, tfcl_loops_of(e->nest, TFCL_LOOP_N), "n_from + n_offset");
  tfcl_bind_name(e, tfcl_dot_accumulator(e->nest), "acc[i].elements[j]");
  tfcl_store_results(e);
}

static void schedule_dot(tfcl_emitter *e, tfcl_gpu_tile_config config) {
  static const int lhs = 0, rhs = 1;
  const tfcl_nest *nest = e->nest;
  const uint8_t *params = config.params;
  tfcl_dtype dtype = nest->reduction->dtype;
  int64_t m = tfcl_loop_extent(nest, TFCL_LOOP_PARALLEL), n = tfcl_loop_extent(nest, TFCL_LOOP_N);
  int64_t tile_k = params[TFCL_TILE_K] / (tfcl_dtype_size(dtype) == 8 ? 2 : 1);
  int n_lanes = params[TFCL_VECTOR], m_lanes = (int)tfcl_min_i64(n_lanes, params[TFCL_ITEM_M]);
  int64_t m_tiles = tfcl_ceil_div(m, tfcl_tile_m(config));
  int64_t n_tiles = tfcl_ceil_div(n, tfcl_tile_n(config));
  e->groups = tfcl_loop_extent(nest, TFCL_LOOP_SPLIT) * tfcl_loop_extent(nest, TFCL_LOOP_BATCH) *
              m_tiles * n_tiles;
  bool lhs_along_k = !tfcl_is_contiguous_along(nest, lhs, TFCL_LOOP_PARALLEL, TFCL_LOOP_REDUCE);
  bool rhs_along_k = tfcl_is_contiguous_along(nest, rhs, TFCL_LOOP_REDUCE, TFCL_LOOP_N);
  TFCL_EMIT(e, tfcl_dot_gpu_cl, {"T", tfcl_cl_type(e, dtype, 1)},
            {"MULTIPLY_ADD", e->target->slow_fma ? "mad" : "fma"},
            {"M_VECTOR", tfcl_cl_type(e, dtype, m_lanes)},
            {"N_VECTOR", tfcl_cl_type(e, dtype, n_lanes)}, TFCL_NUMBER(M_LANES, m_lanes),
            TFCL_NUMBER(N_LANES, n_lanes), TFCL_NUMBER(GROUP_M, params[TFCL_GROUP_M]),
            TFCL_NUMBER(GROUP_N, params[TFCL_GROUP_N]), TFCL_NUMBER(ITEM_M, params[TFCL_ITEM_M]),
            TFCL_NUMBER(ITEM_N, params[TFCL_ITEM_N]), TFCL_NUMBER(TILE_K, tile_k),
            TFCL_NUMBER(LHS_ALONG_K, lhs_along_k), TFCL_NUMBER(RHS_ALONG_K, rhs_along_k),
            TFCL_SIZE(M_SIZE, m), TFCL_SIZE(N_SIZE, n), TFCL_SIZE(M_TILES, m_tiles),
            TFCL_SIZE(N_TILES, n_tiles),
            {"DECLARE_BATCH", tfcl_capture(e, tfcl_declare_batch, NULL)},
            {"LOAD_LHS", tfcl_capture(e, load_operand, &lhs)},
            {"LOAD_RHS", tfcl_capture(e, load_operand, &rhs)},
            {"EPILOGUE", tfcl_capture(e, write_epilogue, NULL)});
}

void tfcl_schedule_gpu(tfcl_emitter *e) {
  tfcl_gpu_tile_config config =
      tfcl_choose_gpu_config(e->target, e->nest->reduction, e->nest->static_shapes);
  e->group_size = tfcl_group_items(config);
  if (!e->nest->reduction)
    schedule_elementwise(e, config.params[TFCL_VECTOR]);
  else if (e->nest->reduction->op == TFCL_DOT)
    schedule_dot(e, config);
  else
    schedule_reduction(e);
}
