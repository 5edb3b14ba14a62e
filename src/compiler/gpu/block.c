// block.c: block kernels for GPUs. A work-group computes one position of the grid. Resident tiles
// lie in registers, and a dot's operands pass through local memory.
//
// Each register is filed under the expression for its index in the tile. The kernel IR deduplicates
// those, so a read finds the register exactly if every work-item has the element that it wants.
// If not, the kernel is built again, with a copy of that tile in local memory.
#include "compiler/gpu/block_layouts.h"
#include "compiler/gpu/collectives.h"
#include "compiler/gpu/gpu.h"
#include "compiler/gpu/multiply.h"

enum { MAX_REGISTERS = 256, MAX_SUMS = 128, EXCHANGED_LANES = 4, MAX_VISITS = 100 };

typedef struct {
  // Its node's id, and how often that has been resident: loops of one depth share their leaves.
  int64_t key[2];
  tfcl_distribution d;
  tfcl_expr *registers;
  tfcl_map filed;             // From the id of an index to a register.
  tfcl_expr copy;             // In local memory, or null.
  tfcl_local_tile staged[2];  // For a dot: the operands that were staged before its loop.
} resident;

typedef struct {
  tfcl_block_emitter g;
  resident *residents;  // Per node.
  tfcl_map *copied;  // The keys of those that need a copy. It lasts from one attempt to the next.
  bool missed, hoists, by_rows;
} emitter;

static int registers_in(const tfcl_distribution *d) {
  return tfcl_digit_range(d->layout.registers);
}

// How many registers are evaluated as one vector.
static int width_of(const tfcl_distribution *d) {
  tfcl_register_run run = tfcl_run_along(&d->layout, 1, TFCL_MAX_WIDTH / 2);
  return run.spacing == 1 ? (int)tfcl_gcd(run.length & -run.length, d->sizes[1]) : 1;
}

// Where a register is. One beyond the tile's edge stands for one at the edge, and is not `inside`.
typedef struct {
  tfcl_expr row, column, index, inside[2];
} place;

// The `imm` keeps this apart from an equal minimum in the program, which would find the register.
static tfcl_expr up_to_edge(tfcl_kernel_builder *k, tfcl_expr x, int last) {
  if (x->high <= last) return x;
  return tfcl_k_node(k, (struct tfcl_k_node){TFCL_K_APPLY, TFCL_I32, 1, TFCL_MIN, .imm = 1,
                                             TFCL_K_IN(x, INT(last))});
}

static place place_of(tfcl_kernel_builder *k, const tfcl_distribution *d, int r) {
  int width = width_of(d), lane = r % width;
  tfcl_point point = tfcl_point_of(k, &d->layout, tfcl_k_item(k), r - lane);
  place p = {up_to_edge(k, point.at[0], d->sizes[0] - 1),
             ADD(up_to_edge(k, point.at[1], d->sizes[1] - width), lane)};
  p.index = INDEX(p.row, d->sizes[1], p.column);
  for (int axis = 0; axis < 2; axis++) p.inside[axis] = LESS(point.at[axis], d->sizes[axis]);
  return p;
}

static tfcl_expr *evaluate(emitter *e, tfcl_value x, const tfcl_distribution *d) {
  tfcl_kernel_builder *k = e->g.k;
  int count = registers_in(d), width = width_of(d);
  tfcl_expr *registers = TFCL_NEW(k->arena, tfcl_expr, count);
  tfcl_tile_reader reader = tfcl_new_tile_reader(&e->g, x, d->sizes[0]);
  for (int r = 0; r < count; r += width) {
    place p = place_of(k, d, r);
    tfcl_expr vector = tfcl_tile_element(&reader, p.row, p.column, width);
    for (int lane = 0; lane < width; lane++)
      registers[r + lane] = tfcl_k_extract(k, vector, lane, 1);
  }
  return registers;
}

// Writes a tile to `to` in row-major order, or if that is null to an output.
static void write_tile(emitter *e, const tfcl_distribution *d, const tfcl_expr *registers,
                       tfcl_expr to, int output) {
  tfcl_kernel_builder *k = e->g.k;
  for (int r = 0, width = width_of(d); r < registers_in(d); r += width) {
    place p = place_of(k, d, r);
    tfcl_expr value = tfcl_k_pack(k, registers + r, width);
    tfcl_expr mask = AND(tfcl_has_first_copy(k, &d->layout), AND(p.inside[0], p.inside[1]));
    if (!to)
      tfcl_store_result(&e->g, output, p.index, value, mask);
    else
      IF (mask) STORE(to, p.index, value);
  }
}

static void make_resident(emitter *e, tfcl_value x, tfcl_distribution d, tfcl_expr *registers) {
  tfcl_kernel_builder *k = e->g.k;
  resident *held = &e->residents[x->id];
  held->d = d, held->registers = registers, held->filed = (tfcl_map){k->arena}, held->copy = NULL;
  for (int r = 0; r < registers_in(&d); r++)
    tfcl_map_add(&held->filed, &place_of(k, &d, r).index->id, sizeof(int), r);
  tfcl_set_resident(&e->g, x);
  held->key[0] = x->id, held->key[1]++;
  if (tfcl_map_get(e->copied, held->key, sizeof held->key) < 0) return;
  tfcl_reuse_local_memory(k);
  held->copy = tfcl_k_local(k, x->dtype, tfcl_size(x));
  k->local_kept = k->local_used;
  write_tile(e, &d, registers, held->copy, 0);
  BARRIER();
}

static tfcl_expr read_resident(tfcl_block_emitter *g, tfcl_value x, tfcl_expr index, int width,
                               tfcl_expr mask) {
  emitter *e = (emitter *)g;
  tfcl_kernel_builder *k = g->k;
  const resident *held = &e->residents[x->id];
  tfcl_expr lanes[TFCL_MAX_WIDTH];
  int found = 0;
  for (; found < width && index->width == 1; found++) {
    int r = tfcl_map_get(&held->filed, &ADD(index, found)->id, sizeof(int));
    if (r < 0) break;
    lanes[found] = held->registers[r];
  }
  if (found == width) return tfcl_k_pack(k, lanes, width);
  if (held->copy) return tfcl_k_load(k, held->copy, index, width, mask);
  tfcl_map_add(e->copied, held->key, sizeof held->key, 0);
  e->missed = true;
  return tfcl_k_splat(k, tfcl_k_number(k, x->dtype, 0), width);
}

static tfcl_distribution distribute(emitter *e, tfcl_value x, int64_t rows);

// The axis of a distribution that a REDUCE goes along. Its operand may be a vector that lies either
// way.
static int reduced_axis(tfcl_value x, const tfcl_distribution *d) {
  return tfcl_size(x) == 1 ? d->sizes[1] > 1 : x->reduction.axes == 2;
}

// Finds the distribution of a resident that `x` is an elementwise function of.
static bool inherit(emitter *e, tfcl_value x, bool *seen, tfcl_distribution *d) {
  if (seen[x->id] || e->g.scalars[x->id] || x->op == TFCL_LOAD) return false;
  seen[x->id] = true;
  tfcl_value dot = tfcl_dot_of(&e->g, x);
  if (e->g.unit.info[x->id].root) {
    *d = e->residents[x->id].d;
  } else if (dot) {
    tfcl_dot_tiling t = tfcl_tile_block_dot(e->g.k, dot, e->by_rows);
    *d = tfcl_distribute_sums(dot, &t);
  } else if (x->op == TFCL_REDUCE) {
    *d = distribute(e, x->in[0], x->in[0]->shape.dims[0]);
    *d = tfcl_without_tile_axis(d, reduced_axis(x, d));
  } else if (x->op == TFCL_GET) {
    return inherit(e, tfcl_tuple_values(e->g.k->arena, x->in[0]->in[2]).at[x->control.index], seen,
                   d);
  } else {
    bool passes = tfcl_is_elementwise(x->op) || x->op == TFCL_RESHAPE || x->op == TFCL_CUSTOM;
    for (int k = 0; k < tfcl_operands(x) && passes; k++)
      if (inherit(e, x->in[k], seen, d)) return true;
    return false;
  }
  return true;
}

// The distribution for `x` as a matrix of `rows`, or with 0 for any. A vector may lie either way.
static tfcl_distribution distribute(emitter *e, tfcl_value x, int64_t rows) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_distribution d;
  bool found = inherit(e, x, TFCL_NEW(k->arena, bool, e->g.unit.graph.nodes.count), &d);
  if (!rows) rows = tfcl_size(x) / tfcl_tile_columns(x);
  if (!found || (d.sizes[0] != rows && !(rows == 1 && d.sizes[1] == 1)))
    d = tfcl_distribute_rows(k, x->dtype, rows, tfcl_size(x) / rows);
  if (registers_in(&d) <= MAX_REGISTERS) return d;
  e->g.problem = tfcl_format(k->arena, "a tile of %s does not fit in the device's registers",
                             tfcl_type_text(k->arena, x));
  return (tfcl_distribution){{d.sizes[0], d.sizes[1]}};
}

// Combines each work-item's totals with those of the others along `axis`.
static void combine_totals(tfcl_kernel_builder *k, tfcl_opcode op, const tfcl_digit *digits,
                           int axis, tfcl_expr *totals, int count) {
  k->local_used = INT32_MAX;  // Others may still be reading any of it.
  for (int stride = 1; digits->count; stride *= digits++->count) {
    bool shuffles =
        tfcl_shuffle_of(k->target) && stride * digits->count <= k->target->shuffle_width;
    int width = shuffles ? 1 : (int)tfcl_gcd(count, EXCHANGED_LANES);
    for (int i = 0; i < count && digits->axis == axis; i += width) {
      tfcl_expr all =
          tfcl_all_reduce(k, op, tfcl_k_pack(k, totals + i, width), digits->count, stride);
      for (int lane = 0; lane < width; lane++) totals[i + lane] = tfcl_k_extract(k, all, lane, 1);
    }
  }
}

static void reduce(emitter *e, tfcl_value x) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_opcode op = x->reduction.combiner;
  tfcl_distribution terms = distribute(e, x->in[0], x->in[0]->shape.dims[0]);
  int axis = reduced_axis(x, &terms);
  tfcl_distribution d = tfcl_without_tile_axis(&terms, axis);
  const tfcl_expr *registers = evaluate(e, x->in[0], &terms);
  tfcl_expr *totals = TFCL_NEW(k->arena, tfcl_expr, registers_in(&d));
  for (int r = 0; r < registers_in(&terms); r++) {
    int line = tfcl_coordinate(terms.layout.registers, r, !axis), i = 0;
    while (tfcl_coordinate(d.layout.registers, i, !axis) != line) i++;
    tfcl_expr term = SELECT(place_of(k, &terms, r).inside[axis], registers[r],
                            tfcl_k_identity(k, op, x->dtype, 1));
    totals[i] = totals[i] ? tfcl_k_binary(k, op, totals[i], term) : term;
  }
  combine_totals(k, op, terms.layout.items, axis, totals, registers_in(&d));
  make_resident(e, x, d, totals);
}

// A dot's operand on its way to local memory, with M or N as its first axis and K as its second.
typedef struct {
  tfcl_layout layout;
  tfcl_expr *registers;
} operand;

static operand fetch_operand(emitter *e, tfcl_value dot, int side, const tfcl_dot_tiling *t) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_value x = dot->in[side];
  int k_axis = !side;
  if (tfcl_is_matrix_transpose(x)) x = x->in[0], k_axis = !k_axis;
  tfcl_distribution d = distribute(e, x, x->shape.dims[0]);
  if (d.sizes[0] != x->shape.dims[0]) d = tfcl_distribute_rows(k, x->dtype, 1, tfcl_size(x));
  d.layout = tfcl_extend_layout(d.layout, k_axis, t->tile[2]);
  operand o = {k_axis ? d.layout : tfcl_transpose_layout(d.layout), evaluate(e, x, &d)};
  for (int r = 0; r < registers_in(&d); r++) {
    tfcl_expr inside = place_of(k, &d, r).inside[k_axis];
    o.registers[r] = tfcl_round_operand(
        &(tfcl_multiplier){k, *t}, SELECT(inside, o.registers[r], tfcl_k_number(k, x->dtype, 0)));
  }
  return o;
}

// FMAs take vectors along M and N, and matrix units along K.
static tfcl_local_tile stage(tfcl_kernel_builder *k, const operand *o, int side,
                             const tfcl_dot_tiling *t) {
  int sizes[] = {(int)tfcl_max_i64(t->tile[side], tfcl_layout_extent(&o->layout, 0)),
                 tfcl_layout_extent(&o->layout, 1)};
  tfcl_local_tile tile = tfcl_new_local_tile(k, o->registers[0]->dtype, sizes, t->unit != NULL, 1,
                                             &o->layout, &t->layouts[side]);
  IF (tfcl_has_first_copy(k, &o->layout))
    tfcl_write_tile(k, &tile, &o->layout, tfcl_k_item(k), (tfcl_point){{INT(0), INT(0)}},
                    o->registers);
  return tile;
}

static void multiply(emitter *e, tfcl_value x, tfcl_value dot) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_dot_tiling t = tfcl_tile_block_dot(k, dot, e->by_rows);
  tfcl_distribution d = tfcl_distribute_sums(dot, &t);
  if (registers_in(&d) > MAX_SUMS) {
    e->g.problem = tfcl_format(k->arena, "a product of %s does not fit in the device's registers",
                               tfcl_type_text(k->arena, dot));
    return;
  }
  const tfcl_local_tile *staged = e->residents[dot->id].staged;
  tfcl_local_tile tiles[] = {staged[0], staged[1]};
  operand operands[2] = {0};
  for (int side = 0; side < 2; side++)
    if (!staged[side].memory) operands[side] = fetch_operand(e, dot, side, &t);
  tfcl_reuse_local_memory(k);
  for (int side = 0; side < 2; side++)
    if (operands[side].registers) tiles[side] = stage(k, &operands[side], side, &t);
  BARRIER();

  tfcl_value initial = tfcl_initial_sums(x, dot);
  tfcl_expr *sums = initial ? evaluate(e, initial, &d) : TFCL_NEW(k->arena, tfcl_expr, MAX_SUMS);
  tfcl_multiplier m = tfcl_new_multiplier(k, t, dot->dtype);
  int width = m.sums[0]->width;
  for (int r = 0; r < registers_in(&d) && initial; r += width)
    SET(m.sums[r / width], tfcl_k_pack(k, sums + r, width));
  tfcl_multiply_tiles(&m, tiles);
  for (int r = 0; r < registers_in(&d); r += width) {
    tfcl_expr vector = GET(m.sums[r / width]);
    for (int lane = 0; lane < width; lane++) sums[r + lane] = tfcl_k_extract(k, vector, lane, 1);
  }
  make_resident(e, x, d, sums);
}

// Stages the operands that a loop does not change. Returns them, to be forgotten after the loop.
static tfcl_ints hoist_operands(emitter *e, const tfcl_tile_loop *loop) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_ints hoisted = {0};
  for (int i = 0; i < 2 * loop->region.nodes.count && e->hoists; i++) {
    tfcl_value dot = loop->region.nodes.at[i / 2];
    tfcl_local_tile *staged = &e->residents[dot->id].staged[i % 2];
    if (dot->op != TFCL_DOT || staged->memory || dot->in[i % 2]->loops >> e->g.depth) continue;
    tfcl_dot_tiling t = tfcl_tile_block_dot(k, dot, e->by_rows);
    operand o = fetch_operand(e, dot, i % 2, &t);
    tfcl_reuse_local_memory(k);
    *staged = stage(k, &o, i % 2, &t);
    k->local_kept = k->local_used;
    TFCL_PUSH(k->arena, hoisted, 2 * (int)dot->id + i % 2);
  }
  return hoisted;
}

static void read_variables(emitter *e, tfcl_value x, const resident *carried) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_expr *registers = TFCL_NEW(k->arena, tfcl_expr, registers_in(&carried->d));
  for (int r = 0; r < registers_in(&carried->d) && x; r++)
    registers[r] = GET(carried->registers[r]);
  if (x) make_resident(e, x, carried->d, registers);
}

static void run_loop(emitter *e, tfcl_value x) {
  tfcl_kernel_builder *k = e->g.k;
  tfcl_tile_loop loop = tfcl_prepare_loop(&e->g, x);
  const tfcl_carried *carried = loop.carried.at;
  int count = loop.carried.count;
  resident *variables = TFCL_NEW(k->arena, resident, count);
  tfcl_expr **next = TFCL_NEW(k->arena, tfcl_expr *, count);
  for (int i = 0; i < count; i++) {
    resident *v = &variables[i];
    v->d = distribute(e, carried[i].next, 0);
    v->registers = evaluate(e, carried[i].initial, &v->d);
    for (int r = 0; r < registers_in(&v->d); r++)
      v->registers[r] = tfcl_k_variable(k, "carried", v->registers[r]);
  }
  int64_t kept = k->local_kept;
  tfcl_ints hoisted = hoist_operands(e, &loop);
  FOR_TILES (&e->g, &loop, counter) {
    for (int i = 0; i < count; i++) read_variables(e, carried[i].current, &variables[i]);
    for (int i = 0; i < count; i++) tfcl_prepare_tile(&e->g, carried[i].next);
    for (int i = 0; i < count; i++) next[i] = evaluate(e, carried[i].next, &variables[i].d);
    for (int i = 0; i < count; i++)
      for (int r = 0; r < registers_in(&variables[i].d); r++)
        SET(variables[i].registers[r], next[i][r]);
  }
  k->local_kept = kept;
  for (int i = 0; i < hoisted.count; i++)
    e->residents[hoisted.at[i] / 2].staged[hoisted.at[i] % 2].memory = NULL;
  for (int i = 0; i < count; i++) read_variables(e, carried[i].final, &variables[i]);
}

static void keep_in_rows(emitter *e, tfcl_value x) {
  int64_t columns = tfcl_tile_columns(x);
  tfcl_distribution d = tfcl_distribute_rows(e->g.k, x->dtype, tfcl_size(x) / columns, columns);
  make_resident(e, x, d, evaluate(e, x, &d));
}

static void compute(tfcl_block_emitter *g, tfcl_value x) {
  emitter *e = (emitter *)g;
  if (x->op == TFCL_WHILE)
    run_loop(e, x);
  else if (x->op == TFCL_REDUCE)
    reduce(e, x);
  else if (x->op == TFCL_LOAD || tfcl_barrier_of(x))
    keep_in_rows(e, x);
  else
    multiply(e, x, tfcl_dot_of(g, x));
}

static bool draws_random_bits(tfcl_value x, int *budget) {
  for (int k = 0; k < tfcl_operands(x) && x->op != TFCL_RANDOM && --*budget > 0; k++)
    if (draws_random_bits(x->in[k], budget)) return true;
  return x->op == TFCL_RANDOM;
}

// Philox gives four adjacent words at once, of which a matrix unit's layout would use one or two.
static void keep_random_tiles(tfcl_block_emitter *g) {
  const tfcl_graph *body = &g->unit.graph;
  bool has_unit = false;
  for (int i = 0; i < body->nodes.count; i++) {
    tfcl_value x = body->nodes.at[i];
    has_unit |=
        g->is_tile[i] && x->op == TFCL_DOT && tfcl_matrix_unit_of(g->k->target, x->in[0]->dtype);
  }
  for (int i = 0; i < body->nodes.count && has_unit; i++) {
    tfcl_value x = body->nodes.at[i];
    g->kept[i] |= x->op == TFCL_LOAD && draws_random_bits(x->in[0], &(int){MAX_VISITS});
  }
}

static const char *attempt(emitter *e) {
  const tfcl_graph *body = &e->g.configuration->program->body;
  e->residents = TFCL_NEW(e->g.k->arena, resident, body->nodes.count);
  e->g.k->granule = 4, e->g.k->saves_registers = true;
  tfcl_analyze_block(&e->g);
  keep_random_tiles(&e->g);
  for (int i = 0; i < body->nodes.count; i++) {
    e->by_rows |= e->g.is_tile[i] && body->nodes.at[i]->op == TFCL_REDUCE;
    e->g.kept[i] |= e->g.is_tile[i] && tfcl_barrier_of(body->nodes.at[i]);
  }
  tfcl_launch_block(&e->g, tfcl_block_items(&e->g));
  for (int i = 0; i < body->results.count; i++) {
    tfcl_value x = body->results.at[i].value;
    tfcl_prepare_tile(&e->g, x);
    tfcl_distribution d = distribute(e, x, 0);
    write_tile(e, &d, evaluate(e, x, &d), NULL, i);
  }
  return tfcl_finish_block(&e->g);
}

const char *tfcl_schedule_gpu_block(tfcl_kernel_builder *k, const tfcl_configuration *c) {
  // On Intel's GPUs, shuffles would halve a work-item's registers, and clash with the matrix unit.
  tfcl_target *target = tfcl_arena_copy(k->arena, k->target, sizeof *target);
  if (tfcl_on_intel(target)) target->paths &= ~(1U << TFCL_SHUFFLES);
  tfcl_map copied = {k->arena};
  for (bool hoists = true;;) {
    tfcl_kernel_builder old = *k;
    *k = *tfcl_new_kernel(k->arena, target, k->static_shapes);
    for (int i = 0; i < old.operands.count; i++)
      tfcl_k_add_operand(k, old.operands.at[i]->dtype, old.operands.at[i]->read_only);
    emitter e = {{k, c, compute, read_resident}, .copied = &copied, .hoists = hoists};
    const char *problem = attempt(&e);
    if (e.g.problem || (!e.missed && (!problem || !hoists))) return problem;
    hoists = hoists && e.missed;
  }
}
