// kernel.c: the tile program for some consumers. Each position of the grid owns a tile of the axis
// that they keep, and loops over the one that they reduce.
//
// Under a mask, the loop runs only from the first tile that the mask leaves anything of to the
// last. That is exact unless a row's maximum is as low as the masked scores, as when all of it is
// masked. Then the loop takes the other tiles too.
#include <math.h>

#include "compiler/rewrite/attention/attention.h"
#include "compiler/rewrite/blocks.h"
#include "ir/scalar.h"

enum { MAX_CONSUMERS = 8, PEAKS_AT_ONCE = 256 };

typedef struct {
  tfcl_attention_body t;
  const tfcl_attention *a;
  int axis;          // The one that is reduced.
  int64_t step;      // The tile's size along it.
  tfcl_value tiles;  // How many cover it.
  int peak;          // The maximum's position among the consumers, or -1.
  tfcl_value totals[MAX_CONSUMERS];
} program;

static tfcl_value integer(tfcl_builder *b, int64_t value) {
  return tfcl_integer(b, TFCL_I32, value);
}

static tfcl_value nth_tile(tfcl_builder *b, tfcl_value number, int64_t size) {
  return tfcl_index_tile(b, tfcl_mul(b, number, integer(b, size)), size);
}

// Replaces what lies beyond an axis's end. `x` is scores, or has only that axis.
static tfcl_value within(const program *p, int axis, tfcl_value x, tfcl_scalar fill) {
  tfcl_builder *b = p->t.b;
  tfcl_value indices = p->t.indices[axis];
  if (b->error || p->a->sizes[axis] % tfcl_size(indices) == 0) return x;
  tfcl_value inside = tfcl_lt(b, indices, tfcl_run_time_size(b, p->a->sizes[axis]));
  return tfcl_select(b, tfcl_broadcast_along(b, inside, x->shape, x->shape.rank > 1 ? axis : 0), x,
                     tfcl_splat(b, x->dtype, TFCL_SCALAR, fill));
}

static tfcl_value terms_of(program *p, const tfcl_consumer *c) {
  tfcl_value x = tfcl_score_tile(&p->t, c->scores);
  return within(p, p->axis, x, tfcl_identity(c->node->reduction.combiner, x->dtype));
}

static tfcl_value add_terms(program *p, const tfcl_consumer *c, tfcl_value total) {
  tfcl_builder *b = p->t.b;
  tfcl_opcode op = c->node->reduction.combiner;
  tfcl_value terms = terms_of(p, c);
  if (!c->values) {
    terms = tfcl_reshape(b, tfcl_reduce(b, op, terms, 1U << p->axis), total->shape);
    return tfcl_binary(b, op, total, terms);
  }
  tfcl_value values = tfcl_matrix_tile(&p->t, c->values, p->axis, c->values == c->node->in[0]);
  if (p->axis == TFCL_QUERIES) terms = tfcl_move_axis(b, terms, 0, 1);
  return b->error ? total : tfcl_add(b, total, tfcl_dot(b, terms, values, 0, 1));
}

// Makes `totals` carried values of the loop, and afterwards its final ones.
static void carry_totals(program *p, tfcl_loop *loop) {
  for (int i = 0; i < p->t.kernel->consumers.count; i++) {
    tfcl_carry(p->t.b, loop, p->totals[i]);
    p->totals[i] = loop->carried.at[1 + i].current;
  }
}

static void end_loop(program *p, tfcl_loop *loop) {
  for (int i = 1; i < loop->carried.count; i++) loop->carried.at[i].next = p->totals[i - 1];
  tfcl_end_tile_loop(p->t.b, loop);
  for (int i = 1; i < loop->carried.count; i++) p->totals[i - 1] = loop->carried.at[i].final;
}

// Adds `count` tiles from number `first` on. After the last tile comes the first.
static void accumulate(program *p, tfcl_value first, tfcl_value count) {
  tfcl_builder *b = p->t.b;
  const tfcl_attention_kernel *kernel = p->t.kernel;
  tfcl_value number;
  tfcl_loop loop = tfcl_begin_tile_loop(b, count, &number);
  carry_totals(p, &loop);
  if (first) {
    number = tfcl_add(b, first, number);
    number = tfcl_select(b, tfcl_lt(b, number, p->tiles), number, tfcl_sub(b, number, p->tiles));
    // This changes no number, but tells the compiler that no load needs a mask for it.
    number = tfcl_min(b, tfcl_max(b, number, integer(b, 0)), tfcl_sub(b, p->tiles, integer(b, 1)));
  }
  tfcl_move_tiles(&p->t, p->axis, nth_tile(b, number, p->step));
  tfcl_value fade = NULL;
  if (p->peak >= 0) {
    tfcl_value *peak = &p->totals[p->peak], old = *peak;
    p->t.peak = *peak = add_terms(p, kernel->consumers.at[p->peak], old);
    fade = tfcl_unary(b, TFCL_EXP, tfcl_below_peak(b, old, *peak));
  }
  for (int i = 0; i < kernel->consumers.count; i++) {
    const tfcl_consumer *c = kernel->consumers.at[i];
    if (i != p->peak)
      p->totals[i] = add_terms(p, c, c->online ? tfcl_mul(b, fade, p->totals[i]) : p->totals[i]);
  }
  end_loop(p, &loop);
}

static bool keeps_where_true(tfcl_value masking) { return tfcl_is_splat(masking->in[2]); }

// Whether any of the current queries has a maximum that masked scores may count beside.
static tfcl_value is_low(const program *p, tfcl_value peaks) {
  tfcl_builder *b = p->t.b;
  tfcl_value fill = p->a->masking->in[1 + keeps_where_true(p->a->masking)];
  peaks = tfcl_reshape(b, peaks, TFCL_SHAPE(tfcl_size(peaks)));
  tfcl_value high = tfcl_lt(b, tfcl_number(b, peaks, fill->constant.splat.f / 2), peaks);
  return tfcl_convert(b, within(p, TFCL_QUERIES, tfcl_unary(b, TFCL_NOT, high), (tfcl_scalar){0}),
                      TFCL_I32);
}

static tfcl_value greatest(tfcl_builder *b, tfcl_value x) {
  return tfcl_reduce(b, TFCL_MAX, x, (1U << x->shape.rank) - 1);
}

// Carries the greatest of a tile's values in each position, or 0. Returns its index.
static int carry_maximum(tfcl_builder *b, tfcl_loop *loop, tfcl_value x) {
  int index = tfcl_carry(b, loop, tfcl_splat(b, x->dtype, x->shape, (tfcl_scalar){0}));
  loop->carried.at[index].next = tfcl_max(b, loop->carried.at[index].current, x);
  return index;
}

// 1 if a query that the kernel reads has a low maximum, which an earlier kernel has stored.
static tfcl_value any_stored_peak_is_low(program *p) {
  tfcl_builder *b = p->t.b;
  if (p->axis == TFCL_KEYS) return greatest(b, is_low(p, tfcl_row_tile(&p->t, p->a->peak)));
  tfcl_value number, queries = tfcl_run_time_size(b, p->a->sizes[TFCL_QUERIES]);
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_count_tiles(b, queries, PEAKS_AT_ONCE), &number);
  tfcl_move_tiles(&p->t, TFCL_QUERIES, nth_tile(b, number, PEAKS_AT_ONCE));
  int index = carry_maximum(b, &loop, is_low(p, tfcl_row_tile(&p->t, p->a->peak)));
  tfcl_end_tile_loop(b, &loop);
  return greatest(b, loop.carried.at[index].final);
}

static void find_unmasked_tiles(program *p, tfcl_value *first, tfcl_value *count) {
  tfcl_builder *b = p->t.b;
  tfcl_value number, masking = p->a->masking, zero = integer(b, 0);
  tfcl_loop loop = tfcl_begin_tile_loop(b, p->tiles, &number);
  tfcl_move_tiles(&p->t, p->axis, nth_tile(b, number, p->step));
  tfcl_value kept = tfcl_operand_tile(&p->t, masking, masking->in[0]);
  if (!keeps_where_true(masking)) kept = tfcl_unary(b, TFCL_NOT, kept);
  // A GPU's work-items would have to meet for this.
  if (tfcl_on_cpu(p->t.s->unit->target)) kept = tfcl_reduce(b, TFCL_OR, kept, 1);
  int end = carry_maximum(b, &loop, tfcl_select(b, kept, tfcl_add(b, number, integer(b, 1)), zero));
  int rest = carry_maximum(b, &loop, tfcl_select(b, kept, tfcl_sub(b, p->tiles, number), zero));
  tfcl_end_tile_loop(b, &loop);
  *first = tfcl_sub(b, p->tiles, greatest(b, loop.carried.at[rest].final));
  *count = tfcl_max(b, tfcl_sub(b, greatest(b, loop.carried.at[end].final), *first), zero);
}

static void accumulate_unmasked(program *p) {
  tfcl_builder *b = p->t.b;
  tfcl_value first, count, round, zero = integer(b, 0);
  find_unmasked_tiles(p, &first, &count);
  if (p->peak < 0) {
    accumulate(p, first,
               tfcl_select(b, tfcl_lt(b, zero, any_stored_peak_is_low(p)), p->tiles, count));
    return;
  }
  // Whether the other tiles count is known only after the first round.
  tfcl_loop rounds = tfcl_begin_tile_loop(b, integer(b, 2), &round);
  carry_totals(p, &rounds);
  tfcl_value others =
      tfcl_mul(b, greatest(b, is_low(p, p->totals[p->peak])), tfcl_sub(b, p->tiles, count));
  accumulate(p, tfcl_add(b, first, tfcl_mul(b, round, count)),
             tfcl_select(b, tfcl_lt(b, zero, round), others, count));
  end_loop(p, &rounds);
}

static bool may_skip_tiles(const program *p) {
  const tfcl_attention_kernel *kernel = p->t.kernel;
  bool may = p->a->masking;
  for (int i = 0; i < kernel->consumers.count; i++) {
    const tfcl_consumer *c = kernel->consumers.at[i];
    may = may && (i == p->peak ||
                  (c->node->reduction.combiner == TFCL_ADD && tfcl_vanishes(p->t.s, c->scores)));
  }
  return may;
}

// The column for row values that follow from the kernel's sums.
static tfcl_value column_of(const program *p, tfcl_value x) {
  const tfcl_attention_kernel *kernel = p->t.kernel;
  for (int i = 0; i < kernel->consumers.count; i++)
    if (kernel->consumers.at[i]->node == x) return p->totals[i];
  if (x->op == TFCL_RESHAPE) return column_of(p, x->in[0]);
  tfcl_node node = *x;
  node.shape = p->totals[p->peak]->shape;
  for (int k = 0; k < tfcl_operands(x); k++) node.in[k] = column_of(p, x->in[k]);
  return tfcl_add_node(p->t.b, node);
}

// A row of -infinity has terms of NaN, and they show unless each is selected away.
static tfcl_value finish_online(const program *p, const tfcl_consumer *c, tfcl_value sum) {
  tfcl_builder *b = p->t.b;
  tfcl_value peak = p->totals[p->peak], x = sum;
  for (int i = 0; i < c->factors.count; i++)
    x = tfcl_mul(b, x, tfcl_convert(b, column_of(p, c->factors.at[i]), x->dtype));
  for (int i = 0; i < c->divisors.count; i++)
    x = tfcl_div(b, x, tfcl_convert(b, column_of(p, c->divisors.at[i]), x->dtype));
  x = tfcl_select(b, tfcl_eq(b, peak, tfcl_number(b, peak, -INFINITY)), tfcl_number(b, x, NAN), x);
  return tfcl_select(b, tfcl_eq(b, sum, tfcl_number(b, sum, 0)), sum, x);
}

static void build_body(program *p, int64_t owned) {
  tfcl_builder *b = p->t.b;
  const tfcl_attention_kernel *kernel = p->t.kernel;
  p->t.batch = tfcl_program_id(b, 0);
  p->tiles = tfcl_count_tiles(b, tfcl_run_time_size(b, p->a->sizes[p->axis]), p->step);
  tfcl_move_tiles(&p->t, !p->axis, nth_tile(b, tfcl_program_id(b, 1), owned));
  for (int i = 0; i < kernel->consumers.count; i++) {
    const tfcl_consumer *c = kernel->consumers.at[i];
    tfcl_shape shape = TFCL_SHAPE(owned, tfcl_size(c->node) / p->a->batch / p->a->sizes[!p->axis]);
    p->totals[i] = tfcl_splat(b, c->node->dtype, shape,
                              tfcl_identity(c->node->reduction.combiner, c->node->dtype));
    if (c->node == p->a->peak) p->peak = i;
  }
  if (may_skip_tiles(p))
    accumulate_unmasked(p);
  else
    accumulate(p, NULL, p->tiles);
  for (int i = 0; i < kernel->consumers.count && !b->error; i++) {
    const tfcl_consumer *c = kernel->consumers.at[i];
    tfcl_value x = c->online ? finish_online(p, c, p->totals[i]) : p->totals[i];
    x = tfcl_reshape(b, x, TFCL_SHAPE(1, owned, p->totals[i]->shape.dims[1]));
    tfcl_add_result(b, tfcl_convert(b, x, c->output->dtype), TFCL_TO_DEVICE, 0);
  }
}

static bool try_tiles(const tfcl_attentions *s, tfcl_attention_kernel *kernel, int64_t owned,
                      int64_t step) {
  tfcl_arena *arena = s->unit->arena;
  const tfcl_attention *a = kernel->attention;
  tfcl_builder body = tfcl_new_builder(arena);
  program p = {{s, kernel, &body, .tensors = {{arena}}}, a, kernel->axis, step, .peak = -1};
  kernel->inputs.count = 0;
  *kernel->kernel = (tfcl_custom){"attention"};
  build_body(&p, owned);
  if (body.error || kernel->inputs.count > TFCL_MAX_INPUTS) return false;
  tfcl_add_program(kernel->kernel, &body, &TFCL_SHAPE(a->batch, a->sizes[!p.axis]),
                   &TFCL_SHAPE(1, owned));
  if (body.error) return false;
  tfcl_configuration trial = kernel->kernel->configurations.at[0];
  return !tfcl_fit_program(s->unit, &trial);
}

// The owned tile and the loop's step. The first that fits is used, so results repeat.
static const int tile_sizes[][2] = {{192, 64}, {128, 64}, {64, 64}, {64, 32},
                                    {32, 32},  {32, 16},  {16, 16}};

static int largest_owned_tile(const tfcl_target *target, int64_t length) {
  if (!tfcl_on_cpu(target)) return tfcl_on_intel(target) ? 32 : 64;  // More would spill.
  // A larger one reads the other side less often, but wastes more at the edge and the diagonal.
  return length >= 1536 ? 192 : 128;
}

bool tfcl_build_attention(const tfcl_attentions *s, tfcl_attention_kernel *kernel) {
  kernel->kernel = TFCL_NEW(s->unit->arena, tfcl_custom, 1);
  if (kernel->consumers.count > MAX_CONSUMERS) return false;
  int largest = largest_owned_tile(s->unit->target, kernel->attention->sizes[!kernel->axis]);
  for (size_t i = 0; i < TFCL_COUNT(tile_sizes); i++)
    if (tile_sizes[i][0] <= largest && try_tiles(s, kernel, tile_sizes[i][0], tile_sizes[i][1]))
      return true;
  return false;
}
