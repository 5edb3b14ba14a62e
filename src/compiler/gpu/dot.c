// dot.c: a matmul or convolution for GPUs. A work-group computes one tile of the result. In each
// step along K it starts to load the next tiles of the operands into registers, multiplies the
// previous ones from local memory, and only then applies any fused arithmetic to the new ones.
//
// Beyond M and N the operands repeat their last line, whose results are dropped. Beyond K they are
// 0.
#include "compiler/gpu/gpu.h"
#include "compiler/gpu/multiply.h"

enum { X, K };  // The axes of an operand's tile. X is M for the lhs, and N for the rhs.

static const tfcl_loop_kind kinds[2] = {TFCL_LOOP_PARALLEL, TFCL_LOOP_N};

typedef struct {
  int axis, width;  // Of the vectors that it is loaded in.
  tfcl_layout layout;
  tfcl_expr from, size;  // Along X: the tile's start, and the operand's size.
  tfcl_local_tile tile;
} operand;

typedef struct {
  tfcl_emitter *e;
  tfcl_multiplier m;
  tfcl_iteration at;  // Has the batch and the split.
  tfcl_expr k_from, length;
  operand operands[2];
} dot;

static operand plan_operand(tfcl_emitter *e, const tfcl_dot_tiling *t, int side) {
  const tfcl_nest *nest = e->nest;
  bool along_k = side ? tfcl_is_contiguous_along(nest, 1, TFCL_LOOP_REDUCE, TFCL_LOOP_N)
                      : !tfcl_is_contiguous_along(nest, 0, TFCL_LOOP_PARALLEL, TFCL_LOOP_REDUCE);
  int sizes[] = {t->tile[side], t->tile[2]};
  int widest = TFCL_VECTOR_BYTES / tfcl_dtype_size(nest->reduction->in[0]->dtype);
  int width =
      tfcl_vector_width(e->k, tfcl_inner_extent(nest, along_k ? TFCL_LOOP_REDUCE : kinds[side]),
                        (int)tfcl_min_i64(widest, sizes[along_k]));
  return (operand){along_k, width, tfcl_coalesced_layout(sizes, along_k, width, t->items)};
}

// The iteration that gives a vector of registers, for the K tile at `depth`.
static tfcl_iteration iteration_of(const dot *d, int side, tfcl_expr depth, int first_register) {
  tfcl_kernel_builder *k = d->e->k;
  const operand *o = &d->operands[side];
  tfcl_point point = tfcl_point_of(k, &o->layout, tfcl_k_item(k), first_register);
  int x_width = o->axis == X ? o->width : 1;
  tfcl_iteration at = d->at;
  tfcl_place(d->e, &at, kinds[side], MIN(ADD(o->from, point.at[X]), SUB(o->size, x_width)),
             x_width);
  depth = ADD(depth, point.at[K]);
  tfcl_place(d->e, &at, TFCL_LOOP_REDUCE, ADD(d->k_from, depth), o->width / x_width);
  at.mask = LESS(depth, d->length);
  return at;
}

static void fetch_tile(const dot *d, int side, tfcl_expr depth) {
  const operand *o = &d->operands[side];
  tfcl_ints loads = tfcl_loads_of(d->e->nest, tfcl_dot_operand(d->e->nest, side));
  for (int r = 0; r < tfcl_digit_range(o->layout.registers); r += o->width) {
    tfcl_iteration at = iteration_of(d, side, depth, r);
    tfcl_fetch(d->e, &at, &loads);
  }
}

static tfcl_local_tile stage_of(const dot *d, int side, tfcl_expr step) {
  tfcl_kernel_builder *k = d->e->k;
  tfcl_local_tile tile = d->operands[side].tile;
  tile.memory = OFFSET(tile.memory, MUL(MOD(step, d->m.tiling.stages), tile.size));
  return tile;
}

static void stage_tile(const dot *d, int side, tfcl_expr depth, tfcl_expr step) {
  tfcl_kernel_builder *k = d->e->k;
  const operand *o = &d->operands[side];
  int count = tfcl_digit_range(o->layout.registers);
  tfcl_expr *registers = TFCL_NEW(k->arena, tfcl_expr, count);
  for (int r = 0; r < count; r += o->width) {
    tfcl_iteration at = iteration_of(d, side, depth, r);
    tfcl_expr value = tfcl_evaluate(d->e, &at, tfcl_dot_operand(d->e->nest, side));
    value = tfcl_round_operand(&d->m, SELECT(at.mask, value, tfcl_k_number(k, value->dtype, 0)));
    for (int lane = 0; lane < o->width; lane++)
      registers[r + lane] = tfcl_k_extract(k, value, lane, 1);
  }
  tfcl_local_tile tile = stage_of(d, side, step);
  IF (LESS(tfcl_k_item(k), tfcl_digit_range(o->layout.items)))
    tfcl_write_tile(k, &tile, &o->layout, tfcl_k_item(k), (tfcl_point){{INT(0), INT(0)}},
                    registers);
}

static void multiply(const dot *d, tfcl_expr step) {
  tfcl_multiply_tiles(&d->m, (tfcl_local_tile[]){stage_of(d, 0, step), stage_of(d, 1, step)});
}

// The loop has one more step than there are K tiles, so that its body is the only copy of the loads
// and of the arithmetic. That step loads the last tiles again, which needs no mask.
static void accumulate(const dot *d) {
  tfcl_kernel_builder *k = d->e->k;
  int tile_k = d->m.tiling.tile[2];
  LET(last, DIV(SUB(d->length, 1), tile_k));
  bool pipelined = last->high > 0;
  FOR_UNROLLED (step, 0, ADD(last, 1 + pipelined), 1, TFCL_NO_UNROLL) {
    LET(depth, MUL(MIN(step, last), tile_k));
    for (int side = 0; side < 2; side++) fetch_tile(d, side, depth);
    IF (LESS(0, step)) multiply(d, ADD(step, 1));
    if (d->m.tiling.stages == 1) BARRIER();
    for (int side = 0; side < 2; side++) stage_tile(d, side, depth, step);
    BARRIER();
  }
  if (pipelined) return;
  multiply(d, INT(0));
  BARRIER();
}

static void finish_slice(const dot *d, const tfcl_local_tile *slice, const int sizes[2], int width,
                         tfcl_point origin) {
  tfcl_emitter *e = d->e;
  tfcl_kernel_builder *k = e->k;
  int64_t count = (int64_t)sizes[0] * sizes[1];
  FOR_UNROLLED (first, 0, count, k->group_size * width, TFCL_NO_UNROLL) {
    tfcl_expr index = INDEX(tfcl_k_item(k), width, first), inside = LESS(index, count);
    tfcl_point point = {{DIV(index, sizes[1]), MOD(index, sizes[1])}};
    tfcl_iteration at = d->at;
    for (int axis = 0; axis < 2; axis++) {
      tfcl_expr position = ADD(ADD(d->operands[axis].from, origin.at[axis]), point.at[axis]);
      inside = AND(inside, LESS(position, d->operands[axis].size));
      tfcl_place(e, &at, kinds[axis], position, axis ? width : 1);
    }
    IF (inside) {
      e->bound[tfcl_dot_accumulator(e->nest)] =
          LOAD(slice->memory, tfcl_local_index(k, slice, point), at.width);
      tfcl_emit_stores(e, &at, e->nest->passes);
    }
  }
}

// The sums pass through local memory, a slice of the tile at a time. That gives coalesced vectors
// whatever their layout, and one copy of the fused epilogue.
static void run_epilogue(const dot *d, int width) {
  tfcl_kernel_builder *k = d->e->k;
  const tfcl_dot_tiling *t = &d->m.tiling;
  tfcl_dtype dtype = d->e->nest->reduction->dtype;
  int sizes[] = {tfcl_fragment_spacing(t, 0), t->tile[1]}, fragments = d->m.counts[1];
  for (; fragments > 1 && tfcl_local_tile_bytes(dtype, sizes, 1) > k->local_used; sizes[1] /= 2)
    fragments /= 2;
  k->local_used = 0;
  tfcl_layout reader = tfcl_coalesced_layout(sizes, 1, width, t->items);
  tfcl_local_tile tile = tfcl_new_local_tile(k, dtype, sizes, 1, 1, &t->layouts[2], &reader);
  int per_row = t->tile[1] / sizes[1], count = d->m.counts[0] * per_row;
  FOR_UNROLLED (slice, 0, count, 1, TFCL_NO_UNROLL) {
    for (int i = 0; i < count; i++)
      IF (count > 1 ? OP(EQ, slice, i) : NULL)
        tfcl_write_sums(&d->m, &tile, i * fragments, fragments);
    BARRIER();
    finish_slice(
        d, &tile, sizes, width,
        (tfcl_point){{MUL(DIV(slice, per_row), sizes[0]), MUL(MOD(slice, per_row), sizes[1])}});
    if (count > 1) BARRIER();
  }
}

void tfcl_schedule_gpu_dot(tfcl_emitter *e) {
  tfcl_kernel_builder *k = e->k;
  tfcl_value x = e->nest->reduction;
  tfcl_dot_tiling t = tfcl_tile_dot(k->target, x, tfcl_gpu_config_of(k->target, x));
  dot d = {e, .at = {.width = 1}};
  for (int side = 0; side < 2; side++) d.operands[side] = plan_operand(e, &t, side);
  int width = tfcl_vector_width(k, tfcl_inner_extent(e->nest, TFCL_LOOP_N),
                                (int)tfcl_min_i64(tfcl_fragment_spacing(&t, 1), 4));
  tfcl_expr group = tfcl_k_launch(
      k, tfcl_loop_extent(e->nest, TFCL_LOOP_SPLIT) * tfcl_tile_count(x, &t), t.items);

  // Adjacent work-groups go along the shorter side, so that the other operand is read only once.
  int fastest = !k->static_shapes || tfcl_dot_n(x) <= tfcl_dot_m(x);
  for (int i = 0; i < 2; i++) {
    int side = i ^ fastest;
    operand *o = &d.operands[side];
    int64_t size = tfcl_loop_extent(e->nest, kinds[side]);
    tfcl_expr tiles = SIZE(tfcl_ceil_div(size, t.tile[side]));
    o->from = tfcl_k_named(MUL(MOD(group, tiles), t.tile[side]), side ? "n_from" : "m_from");
    o->size = SIZE(size), group = DIV(group, tiles);
    // FMAs take vectors along X, and matrix units along K.
    o->tile = tfcl_new_local_tile(k, x->in[0]->dtype, (int[]){t.tile[side], t.tile[2]},
                                  t.unit ? K : X, t.stages, &o->layout, &t.layouts[side]);
  }
  tfcl_interval split = tfcl_place_batch(e, &d.at, group);
  d.k_from = split.from, d.length = SUB(split.to, split.from);
  d.m = tfcl_new_multiplier(k, t, x->dtype);
  accumulate(&d);
  run_epilogue(&d, width);
}
