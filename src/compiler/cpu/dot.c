// dot.c: instantiates dot_cpu.cl: operand packing, the register tile's addresses and the epilogue.
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/tile_config.h"

extern const char tfcl_dot_cpu_cl[], tfcl_register_tile_cl[], tfcl_transpose_cl[];

typedef struct {
  tfcl_cpu_tile_config b;
  tfcl_range m, n, k;
  const char *sizes[2];  // The text of M and of N.
} dot_emitter;

// Expands a template with the given bindings, and with those that all parts of a dot share.
static const char *expand(tfcl_emitter *e, const dot_emitter *d, const char *template,
                          const tfcl_binding *own) {
  const tfcl_cpu_tile_config *b = &d->b;
  const tfcl_binding shared[] = {{"T", tfcl_cl_type(e, e->nest->reduction->dtype, 1)},
                                 {"VECTOR", tfcl_cl_type(e, e->nest->reduction->dtype, b->width)},
                                 TFCL_NUMBER(WIDTH, b->width),
                                 TFCL_NUMBER(TILE_M, b->tile_m),
                                 TFCL_NUMBER(TILE_VECTORS, b->tile_vectors),
                                 TFCL_NUMBER(PANEL, tfcl_panel_width(b)),
                                 TFCL_NUMBER(STRIP_M, b->strip),
                                 TFCL_NUMBER(CAPACITY_K, b->capacity.k),
                                 TFCL_NUMBER(ACC_STRIDE, b->capacity.n),
                                 {"M_SIZE", d->sizes[0]},
                                 {"N_SIZE", d->sizes[1]},
                                 {"AT_M", tfcl_range_offset(e, d->m)},
                                 {"AT_N", tfcl_range_offset(e, d->n)},
                                 {"AT_K", tfcl_range_offset(e, d->k)},
                                 {0}};
  TFCL_LIST(tfcl_binding) all = {0};
  for (; own && own->name; own++) TFCL_PUSH(e->arena, all, *own);
  for (size_t i = 0; i < TFCL_COUNT(shared); i++) TFCL_PUSH(e->arena, all, shared[i]);
  return tfcl_expand(e, template, all.at);
}

#define EXPAND(e, d, template, ...) expand(e, d, template, (tfcl_binding[]){__VA_ARGS__, {0}})

// A loop over part of the block, with the matching address in scratch memory.
typedef struct {
  const dot_emitter *d;
  tfcl_range outer, inner;
  int width;
  enum { LHS, RHS, PREFETCH, EPILOGUE } part;
  const char *address;
} block_loop;

static void visit(tfcl_emitter *e, const void *context) {
  const block_loop *c = context;
  tfcl_dtype dtype = e->nest->reduction->dtype;
  const char *address = tfcl_memory_text(e, "__local", dtype, e->width, c->address);
  int outer = tfcl_innermost(e->nest, c->outer.kind);
  if (c->part == EPILOGUE) {
    tfcl_emit_line(e, "const %s dot_result = %s;", tfcl_cl_type(e, dtype, e->width), address);
    tfcl_bind_name(e, tfcl_dot_accumulator(e->nest), "dot_result");
    tfcl_store_results(e);
  } else if (c->part == PREFETCH) {
    if (e->width > 1) tfcl_prefetch(e, -1, outer, 0);
  } else {
    int operand = tfcl_dot_operand(e->nest, c->part);
    int ahead = c->outer.kind == TFCL_LOOP_N ? c->width : c->outer.kind == TFCL_LOOP_REDUCE ? 8 : 2;
    if (e->width > 1) tfcl_prefetch(e, operand, outer, ahead);
    tfcl_emit_line(e, "%s = %s;", address, tfcl_value_text(e, operand, e->width));
  }
}

static void sweep_inner(tfcl_emitter *e, const void *context) {
  const block_loop *c = context;
  tfcl_sweep_run(e, c->inner, tfcl_sweep_width(e, c->inner.kind, c->width), visit, c);
}

static void write_block_loop(tfcl_emitter *e, const void *context) {
  const block_loop *c = context;
  tfcl_open_runs(e, c->outer);
  tfcl_open_runs(e, c->inner);
  tfcl_sweep_run(e, c->outer, 1, sweep_inner, c);
  tfcl_close_scope(e);
  tfcl_close_scope(e);
}

static const char *block_loop_text(tfcl_emitter *e, block_loop c) {
  c.address = expand(e, c.d, c.address, NULL);
  return tfcl_capture(e, write_block_loop, &c);
}

static const char *pack_lhs(tfcl_emitter *e, const dot_emitter *d) {
  int width = d->b.width;
  if (d->b.lhs == TFCL_IN_PLACE) return "";
  if (d->b.lhs == TFCL_TRANSPOSED)
    return block_loop_text(
        e, (block_loop){d, d->k, d->m, width, LHS, "lhs + $AT_K * $STRIP_M + $AT_M"});
  return block_loop_text(
      e, (block_loop){d, d->m, d->k, width, LHS, "lhs + $AT_M * $CAPACITY_K + $AT_K"});
}

// A vector must not straddle two panels.
static int n_vector_width(const tfcl_nest *nest, int width) {
  int inner = tfcl_innermost(nest, TFCL_LOOP_N);
  bool aligned = tfcl_loops_of(nest, TFCL_LOOP_N) == 1U << inner ||
                 (nest->static_shapes && nest->loops[inner].extent % width == 0);
  return aligned ? width : 1;
}

static int64_t gcd(int64_t a, int64_t b) { return b ? gcd(b, a % b) : a; }

// Interleaves the lanes of `a` and `b`, from the first or the second half of each part.
static const char *interleaving_text(tfcl_emitter *e, int half, int part, int width) {
  tfcl_strbuf lanes = {.arena = e->arena};
  for (int lane = 0; lane < width; lane++)
    if (lane % part * 2 / part == half)
      tfcl_appendf(&lanes, "%sa.s%x, b.s%x", lanes.length ? ", " : "", lane, lane);
  return lanes.data;
}

static const char *pack_rhs(tfcl_emitter *e, const dot_emitter *d) {
  int width = d->b.width;
  if (d->b.rhs == TFCL_PACKED)
    return block_loop_text(e, (block_loop){d, d->k, d->n, n_vector_width(e->nest, width), RHS,
                                           "rhs + (uint)$AT_N / $PANEL * $PANEL * $CAPACITY_K + "
                                           "$AT_K * $PANEL + (uint)$AT_N % $PANEL"});
  if (d->b.rhs != TFCL_TRANSPOSED) return "";
  tfcl_range square_n = {TFCL_LOOP_N, "square_n", width};
  tfcl_range square_k = {TFCL_LOOP_REDUCE, "square_k", gcd(d->k.granule, width)};
  const char *address = tfcl_format(e->arena, "staged + %s * $WIDTH + %s",
                                    tfcl_range_offset(e, square_n), tfcl_range_offset(e, square_k));
  int part = 16 / tfcl_dtype_size(e->nest->reduction->dtype);
  tfcl_strbuf parts = {.arena = e->arena};
  for (int i = 0; i < width / part; i++)
    tfcl_appendf(&parts, "%sparts[%d]", i ? ", " : "", i * width);
  return EXPAND(
      e, d, tfcl_transpose_cl, TFCL_NUMBER(PART, part), {"PARTS", parts.data},
      {"STAGE", block_loop_text(e, (block_loop){d, square_n, square_k, width, RHS, address})},
      {"LOW_LANES", interleaving_text(e, 0, part, width)},
      {"HIGH_LANES", interleaving_text(e, 1, part, width)});
}

// For an operand that is read in place: its stride along the innermost loop of `kind`.
static const char *stride_text(tfcl_emitter *e, int side, tfcl_loop_kind kind) {
  return tfcl_stride_text(e, tfcl_dot_input(e->nest, side)->in[0], tfcl_innermost(e->nest, kind));
}

// The operand's address at the start of the current run of K, plus `rest` for M or N.
static const char *address_text(tfcl_emitter *e, int side, const char *rest) {
  const tfcl_instr *load = tfcl_dot_input(e->nest, side);
  uint32_t loops =
      tfcl_loops_of(e->nest, TFCL_LOOP_BATCH) | tfcl_loops_of(e->nest, TFCL_LOOP_REDUCE);
  return tfcl_format(e->arena, "p%d + (%s + %s + %s)", (int)load->imm,
                     tfcl_start_text(e, load->in[0]), tfcl_offset_text(e, load->in[0], loops),
                     rest);
}

// The offsets of a tile's rows in an lhs that is read in place. Excess rows repeat the last.
static void row_offsets(tfcl_emitter *e, const void *context) {
  const dot_emitter *d = context;
  if (d->b.lhs != TFCL_IN_PLACE) return;
  int count = d->b.even_rows ? 1 : d->b.tile_m;
  tfcl_emit_line(e, "int starts[%d];", count);
  tfcl_emit_line(e, "#pragma unroll");
  tfcl_open_scope(e, "for (int r = 0; r < %d; r++)", count);
  uint32_t loops = tfcl_loops_of(e->nest, TFCL_LOOP_PARALLEL);
  tfcl_unravel(e, loops, "min(m_from + m_offset + r, m_to - 1)");
  tfcl_emit_line(e, "starts[r] = %s;",
                 tfcl_offset_text(e, tfcl_dot_input(e->nest, 0)->in[0], loops));
  tfcl_close_scope(e);
}

static tfcl_tile_operand lhs_operand(tfcl_emitter *e, const dot_emitter *d) {
  if (d->b.lhs == TFCL_PACKED)
    return (tfcl_tile_operand){"__local", "lhs + m_offset * $CAPACITY_K + $AT_K", "1",
                               "r * $CAPACITY_K"};
  if (d->b.lhs == TFCL_TRANSPOSED)
    return (tfcl_tile_operand){"__local", "lhs + $AT_K * $STRIP_M + m_offset", "$STRIP_M", "r"};
  bool even = d->b.even_rows;
  return (tfcl_tile_operand){
      "__global", address_text(e, 0, even ? "starts[0]" : "0"), stride_text(e, 0, TFCL_LOOP_REDUCE),
      even ? tfcl_format(e->arena, "r * %s", stride_text(e, 0, TFCL_LOOP_PARALLEL)) : "starts[r]"};
}

// In place, a vector that would reach past N is shifted back to end there.
static tfcl_tile_operand rhs_operand(tfcl_emitter *e, const dot_emitter *d) {
  if (d->b.rhs == TFCL_IN_PLACE)
    return (tfcl_tile_operand){"__global", address_text(e, 1, "n_from + n_offset"),
                               stride_text(e, 1, TFCL_LOOP_REDUCE),
                               d->b.problem.n % tfcl_panel_width(&d->b)
                                   ? "min(v * $WIDTH, $N_SIZE - $WIDTH - n_from - n_offset)"
                                   : "v * $WIDTH"};
  if (d->b.rhs != TFCL_PREPACKED)
    return (tfcl_tile_operand){"__local", "rhs + n_offset * $CAPACITY_K + $AT_K * $PANEL", "$PANEL",
                               "v * $WIDTH"};
  return (tfcl_tile_operand){
      "__global",
      tfcl_format(e->arena, "p%d + (n_from + n_offset) * %s + (k_from + $AT_K) * $PANEL",
                  (int)tfcl_dot_input(e->nest, 1)->imm,
                  tfcl_size_text(e, tfcl_loop_extent(e->nest, TFCL_LOOP_REDUCE))),
      "$PANEL", "v * $WIDTH"};
}

const char *tfcl_register_tile_text(tfcl_emitter *e, tfcl_dtype dtype, int width, int tile_m,
                                    int vectors, tfcl_tile_operand a, tfcl_tile_operand b) {
  const char *vector =
      tfcl_memory_text(e, b.space, dtype, width, tfcl_format(e->arena, "b + %s", b.offset));
  return TFCL_EXPAND(e, tfcl_register_tile_cl, {"T", tfcl_cl_type(e, dtype, 1)},
                     TFCL_NUMBER(TILE_M, tile_m), TFCL_NUMBER(TILE_VECTORS, vectors),
                     {"A_SPACE", a.space}, {"A", a.start}, {"A_STEP", a.step},
                     {"A_OFFSET", a.offset}, {"B_SPACE", b.space}, {"B", b.start},
                     {"B_STEP", b.step}, {"B_VECTOR", vector});
}

static void multiply(tfcl_emitter *e, const void *context) {
  const dot_emitter *d = context;
  tfcl_open_runs(e, d->k);
  tfcl_emit_line(e, "const int l%d = k_low;", tfcl_innermost(e->nest, TFCL_LOOP_REDUCE));
  tfcl_tile_operand a = lhs_operand(e, d), b = rhs_operand(e, d);
  const char *text = tfcl_register_tile_text(e, e->nest->reduction->dtype, d->b.width, d->b.tile_m,
                                             d->b.tile_vectors, a, b);
  tfcl_emit_lines(e, expand(e, d, text, NULL));  // The operands have placeholders too.
  tfcl_close_scope(e);
}

// The accumulators of a vector that was shifted back are displaced by the same amount.
static const char *epilogue_text(tfcl_emitter *e, const dot_emitter *d) {
  int64_t n = d->b.problem.n, rest = n % d->b.width;
  const char *address = "strip + $AT_M * $ACC_STRIDE + $AT_N";
  if (d->b.rhs == TFCL_IN_PLACE && rest)
    address = tfcl_format(e->arena, "%s + (n_from + $AT_N < %d ? 0 : %d)", address, (int)(n - rest),
                          (int)(d->b.width - rest));
  return block_loop_text(e, (block_loop){d, d->m, d->n, d->b.width, EPILOGUE, address});
}

static const char *prefetch_text(tfcl_emitter *e, const dot_emitter *d) {
  tfcl_range m = {TFCL_LOOP_PARALLEL, "tile_m", d->b.tile_m};
  tfcl_range n = {TFCL_LOOP_N, "tile_n", tfcl_panel_width(&d->b)};
  return block_loop_text(e, (block_loop){d, m, n, d->b.width, PREFETCH, ""});
}

void tfcl_schedule_cpu_dot(tfcl_emitter *e) {
  const tfcl_cpu_tile_config b = tfcl_choose_cpu_config(e->nest, e->target);
  dot_emitter d = {
      b,
      {TFCL_LOOP_PARALLEL, "m", b.strip},
      {TFCL_LOOP_N, "n", b.block.n},
      {TFCL_LOOP_REDUCE, "k", gcd(b.block.k, e->nest->reduction->reduction.split_size)}};
  d.sizes[0] = tfcl_size_text(e, b.problem.m);
  d.sizes[1] = tfcl_size_text(e, b.problem.n);
  int64_t m_blocks = tfcl_ceil_div(b.problem.m, b.block.m);
  int64_t n_blocks = tfcl_ceil_div(b.problem.n, b.block.n);
  int64_t blocks = b.batch_splits * m_blocks * n_blocks;
  int64_t sliced = tfcl_min_i64(blocks, e->target->compute_units);
  int64_t slice_m = tfcl_round_up(tfcl_ceil_div(b.block.m, b.slices), b.strip);
  tfcl_launch_items(e, blocks + sliced * (b.slices - 1));
  tfcl_dot_scratch scratch = tfcl_dot_scratch_of(&b);
  e->needs.scratch_bytes = (scratch.lhs + scratch.rhs + scratch.staged + scratch.acc) *
                           tfcl_dtype_size(e->nest->reduction->dtype);
  tfcl_emit_lines(
      e, EXPAND(e, &d, tfcl_dot_cpu_cl, TFCL_NUMBER(RHS_SIZE, scratch.rhs),
                TFCL_NUMBER(STAGED_SIZE, scratch.staged), TFCL_NUMBER(ACC_SIZE, scratch.acc),
                TFCL_SIZE(BLOCK_M, b.block.m), TFCL_SIZE(BLOCK_N, b.block.n),
                TFCL_SIZE(BLOCK_K, b.block.k), TFCL_SIZE(M_BLOCKS, m_blocks),
                TFCL_SIZE(N_BLOCKS, n_blocks), TFCL_SIZE(WHOLE_BLOCKS, blocks - sliced),
                TFCL_SIZE(SLICES, b.slices), TFCL_SIZE(SLICE_M, slice_m),
                {"DECLARE_BATCH", tfcl_capture(e, tfcl_declare_batch, NULL)},
                {"PACK_LHS", pack_lhs(e, &d)}, {"PACK_RHS", pack_rhs(e, &d)},
                {"ROW_OFFSETS", tfcl_capture(e, row_offsets, &d)},
                {"ACCUMULATE",
                 EXPAND(e, &d, tfcl_accumulate_cl, {"MULTIPLY", tfcl_capture(e, multiply, &d)})},
                {"EPILOGUE", epilogue_text(e, &d)}, {"PREFETCH", prefetch_text(e, &d)}));
}
