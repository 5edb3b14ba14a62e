// nms.c: non-maximum suppression in rounds, with memory linear in the number of boxes.
//
// A round takes each line's best few boxes as *candidates*. One block kernel selects among those,
// one by one, for as long as no other box can be better. A second applies that selection to the
// scores of all boxes, in parallel. A box that is selected or dropped has a score of -infinity.
#include "ops/lib/nms.h"

#include <math.h>

#include "ops/lib/indexing.h"
#include "ops/lib/pair_kernel.h"

enum { CANDIDATES = 256, TILE = 1024 };

// A tile program for one line. `nms` has the body's own tensors.
typedef struct {
  tfcl_pair_kernel kernel;
  tfcl_nms nms;
  tfcl_value line, set;
} program;

static tfcl_value load_scalar(program *p, tfcl_value x) {
  tfcl_value first = tfcl_integer(&p->kernel.body, TFCL_I32, 0);
  return tfcl_load_tile(&p->kernel.body,
                        tfcl_kernel_input(&p->kernel, tfcl_flatten(p->kernel.outer, x)), &first);
}

// Loads from the line's row of a matrix, or its element of a vector.
static tfcl_value load_line(program *p, tfcl_value x, tfcl_value columns) {
  return tfcl_load_tile(&p->kernel.body, x, (tfcl_value[]){p->line, columns});
}

static void begin_program(program *p, tfcl_builder *outer, const tfcl_nms *nms) {
  *p = (program){tfcl_begin_pair_kernel(outer, "nms"), *nms};
  tfcl_builder *b = &p->kernel.body;
  p->nms.geometry = tfcl_kernel_input(&p->kernel, nms->geometry),
  p->nms.scores = tfcl_kernel_input(&p->kernel, nms->scores);
  if (nms->sigma) {
    p->nms.sigma = load_scalar(p, nms->sigma), p->nms.min_score = load_scalar(p, nms->min_score);
  } else {
    p->nms.max_overlap = load_scalar(p, nms->max_overlap);
  }
  int64_t sets = nms->geometry->shape.rank == 3 ? nms->geometry->shape.dims[0] : 1;
  p->line = tfcl_program_id(b, 0);
  p->set = tfcl_div(b, p->line, tfcl_run_time_size(b, nms->scores->shape.dims[0] / sets));
}

// Each of the `tiles` becomes an output, with a first axis over the lines.
static void end_program(program *p, tfcl_value *tiles, int count, tfcl_shape extents,
                        tfcl_shape steps) {
  tfcl_complex outputs[TFCL_MAX_OUTPUTS];
  for (int k = 0; k < count; k++) {
    tfcl_value tile =
        tfcl_reshape(&p->kernel.body, tiles[k], tfcl_with_axis(&tiles[k]->shape, 0, 1));
    tfcl_pair_result(&p->kernel, tfcl_as_complex(tile), &outputs[k]);
  }
  tfcl_end_pair_kernel(&p->kernel, extents, steps);
  for (int k = 0; k < count; k++) tiles[k] = outputs[k].re;
}

typedef struct {
  tfcl_value low[2], high[2], area;
} box;

static box load_box(program *p, tfcl_value indices) {
  tfcl_builder *b = &p->kernel.body;
  tfcl_value coordinates[4];
  for (int k = 0; k < 4; k++)
    coordinates[k] = tfcl_load_tile(b, p->nms.geometry,
                                    (tfcl_value[]){p->set, indices, tfcl_integer(b, TFCL_I32, k)});
  box x;
  for (int d = 0; d < 2; d++) {
    x.low[d] = tfcl_min(b, coordinates[d], coordinates[2 + d]);
    x.high[d] = tfcl_max(b, coordinates[d], coordinates[2 + d]);
  }
  x.area = tfcl_mul(b, tfcl_sub(b, x.high[0], x.low[0]), tfcl_sub(b, x.high[1], x.low[1]));
  return x;
}

// A box without area overlaps nothing.
static tfcl_value intersection_over_union(tfcl_builder *b, box x, box y) {
  tfcl_value zero = tfcl_number(b, x.area, 0), sides[2];
  for (int d = 0; d < 2; d++)
    sides[d] = tfcl_max(
        b, tfcl_sub(b, tfcl_min(b, x.high[d], y.high[d]), tfcl_max(b, x.low[d], y.low[d])), zero);
  tfcl_value shared = tfcl_mul(b, sides[0], sides[1]);
  tfcl_value ratio = tfcl_div(b, shared, tfcl_sub(b, tfcl_add(b, x.area, y.area), shared));
  return tfcl_where_else(b, tfcl_lt(b, zero, shared), ratio, 0);
}

static tfcl_value rounded(program *p, tfcl_value x) {
  return tfcl_widen(&p->kernel.body, tfcl_convert(&p->kernel.body, x, p->nms.dtype));
}

static tfcl_value above(tfcl_builder *b, tfcl_value scores, tfcl_value min_score) {
  return tfcl_where_else(b, tfcl_lt(b, min_score, scores), scores, -INFINITY);
}

// The scores of the boxes `indices`, once the box `selected` is.
static tfcl_value suppress(program *p, tfcl_value scores, tfcl_value indices, tfcl_value selected) {
  tfcl_builder *b = &p->kernel.body;
  const tfcl_nms *nms = &p->nms;
  tfcl_value overlap =
      nms->geometry->shape.rank == 2
          ? tfcl_load_tile(b, nms->geometry, (tfcl_value[]){indices, selected})
          : intersection_over_union(b, load_box(p, indices), load_box(p, selected));
  overlap = rounded(p, overlap);
  scores = tfcl_where_else(b, tfcl_ne(b, indices, selected), scores, -INFINITY);
  if (!nms->sigma)
    return tfcl_where_else(b, tfcl_not(b, tfcl_lt(b, nms->max_overlap, overlap)), scores,
                           -INFINITY);
  tfcl_value factor = rounded(p, tfcl_div(b, tfcl_number(b, overlap, -0.5), nms->sigma));
  tfcl_value exponent = rounded(p, tfcl_mul(b, rounded(p, tfcl_mul(b, factor, overlap)), overlap));
  return above(b, rounded(p, tfcl_mul(b, scores, rounded(p, tfcl_exp(b, exponent)))),
               nms->min_score);
}

// What boxes are selected by. Soft suppression raises a negative score, but TensorFlow's queue
// still takes that box in its original place.
static tfcl_value priority(tfcl_builder *b, const tfcl_nms *nms, tfcl_value scores,
                           tfcl_value original) {
  return nms->sigma ? tfcl_min(b, scores, original) : scores;
}

static tfcl_value is_left(tfcl_builder *b, tfcl_value scores) {
  return tfcl_lt(b, tfcl_number(b, scores, -INFINITY), scores);
}

// The results of selecting among candidates. MORE: whether any other box may be left.
enum { INDICES, SCORES, COUNTS, MORE, RESULT_COUNT };

// `order` has each line's candidates, best first, and `room` how many more boxes it may select.
static void select_candidates(tfcl_builder *outer, const tfcl_nms *nms, tfcl_value original,
                              tfcl_value order, tfcl_value room, tfcl_value *results) {
  program p;
  begin_program(&p, outer, nms);
  tfcl_builder *b = &p.kernel.body;
  order = tfcl_kernel_input(&p.kernel, order);
  tfcl_value slots = tfcl_iota(b, TFCL_I32, TFCL_SHAPE(CANDIDATES), 0), step;
  tfcl_value indices = load_line(&p, order, slots);
  tfcl_value exists = tfcl_lt(b, slots, tfcl_run_time_size(b, order->shape.dims[1]));
  tfcl_value initial = tfcl_where_else(b, exists, load_line(&p, p.nms.scores, indices), -INFINITY);
  if (nms->sigma) original = load_line(&p, tfcl_kernel_input(&p.kernel, original), indices);
  // Every other box comes after the last candidate.
  tfcl_value has_others = tfcl_lt(b, tfcl_number(b, slots, CANDIDATES),
                                  tfcl_run_time_size(b, nms->scores->shape.dims[1]));
  tfcl_value last_key = tfcl_reduce(b, TFCL_MIN, priority(b, nms, initial, original), 1);
  last_key = tfcl_where_else(b, has_others, last_key, -INFINITY);
  tfcl_value last_index = load_line(&p, order, tfcl_integer(b, TFCL_I32, CANDIDATES - 1));
  tfcl_value steps = tfcl_min(b, tfcl_count_true(b, is_left(b, initial)),
                              load_line(&p, tfcl_kernel_input(&p.kernel, room), NULL));

  tfcl_loop loop = tfcl_begin_tile_loop(b, steps, &step);
  int left = tfcl_carry(b, &loop, initial);
  int chosen = tfcl_carry(b, &loop, tfcl_splat(b, TFCL_I32, slots->shape, (tfcl_scalar){.i = -1}));
  int chosen_scores = tfcl_carry(b, &loop, initial);
  tfcl_carried *c = loop.carried.at;
  tfcl_value scores = c[left].current, keys = priority(b, nms, scores, original);
  if (nms->sigma) {  // A candidate that has fallen behind the last one waits for another round.
    tfcl_value ties = tfcl_and(b, tfcl_eq(b, keys, last_key), tfcl_le(b, indices, last_index));
    keys = tfcl_where_else(b, tfcl_or(b, tfcl_lt(b, last_key, keys), ties), keys, -INFINITY);
  }
  tfcl_value best = tfcl_reduce(b, TFCL_MAX, keys, 1), is_slot = tfcl_eq(b, slots, step);
  tfcl_value index =
      tfcl_reduce(b, TFCL_MIN, tfcl_where_else(b, tfcl_eq(b, keys, best), indices, INT32_MAX), 1);
  index = tfcl_where_else(b, is_left(b, best), index, -1);
  if (nms->sigma)
    best = tfcl_reduce(b, TFCL_MAX,
                       tfcl_where_else(b, tfcl_eq(b, indices, index), scores, -INFINITY), 1);
  c[left].next = suppress(&p, scores, indices, index);
  c[chosen].next = tfcl_select(b, is_slot, index, c[chosen].current);
  c[chosen_scores].next = tfcl_select(b, is_slot, best, c[chosen_scores].current);
  tfcl_end_tile_loop(b, &loop);

  results[INDICES] = c[chosen].final, results[SCORES] = c[chosen_scores].final;
  results[COUNTS] = tfcl_count_true(b, tfcl_le(b, tfcl_number(b, slots, 0), c[chosen].final));
  results[MORE] = is_left(b, last_key);
  end_program(&p, results, RESULT_COUNT, room->shape, TFCL_SHAPE(1));
}

// The scores of all boxes, once the first `counts` of each line of `selected` are.
static tfcl_value suppress_all(tfcl_builder *outer, const tfcl_nms *nms, tfcl_value selected,
                               tfcl_value counts) {
  program p;
  begin_program(&p, outer, nms);
  tfcl_builder *b = &p.kernel.body;
  tfcl_value indices = tfcl_index_tile(b, tfcl_scaled(b, tfcl_program_id(b, 1), TILE), TILE), step;
  tfcl_loop loop =
      tfcl_begin_tile_loop(b, load_line(&p, tfcl_kernel_input(&p.kernel, counts), NULL), &step);
  int index = tfcl_carry(b, &loop, load_line(&p, p.nms.scores, indices));
  tfcl_carried *scores = &loop.carried.at[index];
  scores->next = suppress(&p, scores->current, indices,
                          load_line(&p, tfcl_kernel_input(&p.kernel, selected), step));
  tfcl_end_tile_loop(b, &loop);
  end_program(&p, &scores->final, 1, nms->scores->shape, TFCL_SHAPE(1, TILE));
  return scores->final;
}

// What a round changes. After the selection's three parts: each line's room, which is 0 once it is
// finished, and the scores of all boxes.
enum { ROOM = COUNTS + 1, ALL_SCORES, STATE_COUNT };

static void run_round(tfcl_builder *b, const tfcl_nms *original, tfcl_value *state) {
  tfcl_nms nms = *original;
  nms.scores = state[ALL_SCORES];
  tfcl_value order = tfcl_argsort(b, priority(b, &nms, nms.scores, original->scores), true,
                                  tfcl_min_i64(CANDIDATES, nms.scores->shape.dims[1]));
  tfcl_value found[RESULT_COUNT];
  if (!b->error) select_candidates(b, &nms, original->scores, order, state[ROOM], found);
  if (b->error) return;
  tfcl_shape shape = state[INDICES]->shape;
  tfcl_value slots = tfcl_sub(b, tfcl_iota(b, TFCL_I32, shape, 1),
                              tfcl_broadcast_along(b, state[COUNTS], shape, 0));
  tfcl_value is_new = tfcl_and(b, tfcl_le(b, tfcl_number(b, slots, 0), slots),
                               tfcl_lt(b, slots, tfcl_broadcast_along(b, found[COUNTS], shape, 0)));
  for (int k = INDICES; k <= SCORES; k++)
    state[k] = tfcl_select(b, is_new, tfcl_gather(b, found[k], slots, 1), state[k]);
  state[COUNTS] = tfcl_add(b, state[COUNTS], found[COUNTS]);
  state[ROOM] = tfcl_where_else(b, found[MORE], tfcl_sub(b, state[ROOM], found[COUNTS]), 0);
  tfcl_value needed = tfcl_where_else(b, tfcl_convert(b, state[ROOM], TFCL_BOOL), found[COUNTS], 0);
  if (!b->error) state[ALL_SCORES] = suppress_all(b, &nms, found[INDICES], needed);
}

// A round selects at least one box in each line that has room.
static void run_rounds(tfcl_builder *b, const tfcl_nms *nms, tfcl_value *state) {
  tfcl_loop loop = tfcl_begin_loop(b, tfcl_integer(b, TFCL_BOOL, true));
  for (int k = 0; k < STATE_COUNT; k++) tfcl_carry(b, &loop, state[k]);
  tfcl_carried *carried = loop.carried.at + 1;
  for (int k = 0; k < STATE_COUNT; k++) state[k] = carried[k].current;
  run_round(b, nms, state);
  for (int k = 0; k < STATE_COUNT; k++) carried[k].next = state[k];
  loop.carried.at[0].next = tfcl_reduce(b, TFCL_OR, tfcl_convert(b, state[ROOM], TFCL_BOOL), 1);
  tfcl_end_loop(b, &loop);
  for (int k = 0; k < STATE_COUNT && !b->error; k++) state[k] = loop.carried.at[1 + k].final;
}

tfcl_selection tfcl_select_boxes(tfcl_builder *b, tfcl_nms nms) {
  tfcl_shape lines = TFCL_SHAPE(nms.scores->shape.dims[0]),
             slots = TFCL_SHAPE(lines.dims[0], nms.limit);
  nms.scores = above(b, nms.scores, nms.min_score);
  tfcl_value state[] = {tfcl_zeros(b, TFCL_I32, slots), tfcl_zeros(b, TFCL_F32, slots),
                        tfcl_zeros(b, TFCL_I32, lines),
                        tfcl_splat(b, TFCL_I32, lines, (tfcl_scalar){.i = nms.limit}), nms.scores};
  if (!b->error && tfcl_elements(&slots))
    (nms.scores->shape.dims[1] <= CANDIDATES ? run_round : run_rounds)(b, &nms, state);
  return (tfcl_selection){state[INDICES], state[SCORES], state[COUNTS]};
}
