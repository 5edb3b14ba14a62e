// recurrence.c: recurrences by checkpointing. A tile can hold only a few states. So the first
// kernel runs all steps and keeps evenly spaced ones, and each later kernel replays the steps
// between those, in parallel, and keeps more. Every state has the bits that one sequential pass
// would give.
#include "ops/linalg/recurrence.h"

#include "ops/linalg/panels.h"

enum { KEPT = 16, LANES = 64 };  // The rows and columns of a tile.

static tfcl_pairs load_rows(tfcl_panel_kernel *k, tfcl_pairs values, tfcl_value row) {
  tfcl_value column = tfcl_first_column(k, LANES);
  for (int i = 0; i < values.count; i++)
    values.at[i] =
        tfcl_load_submatrix(k, (tfcl_submatrix){values.at[i], false, row, column}, 1, LANES);
  return values;
}

// Replaces each value by the one that the loop carries.
static tfcl_carried_pair *carry(tfcl_builder *b, tfcl_loop *loop, tfcl_pairs *values) {
  tfcl_carried_pair *carried = TFCL_NEW(b->arena, tfcl_carried_pair, values->count);
  for (int i = 0; i < values->count; i++) {
    carried[i] = tfcl_carry_pair(b, loop, values->at[i]);
    values->at[i] = carried[i].current;
  }
  return carried;
}

static void set_next(tfcl_builder *b, tfcl_loop *loop, const tfcl_carried_pair *carried,
                     const tfcl_pairs *next) {
  for (int i = 0; i < next->count; i++) tfcl_set_next_pair(b, loop, carried[i], next->at[i]);
}

// Ends the loop with these next values, and returns the final ones.
static tfcl_pairs finish(tfcl_builder *b, tfcl_loop *loop, const tfcl_carried_pair *carried,
                         tfcl_pairs values) {
  set_next(b, loop, carried, &values);
  tfcl_end_tile_loop(b, loop);
  for (int i = 0; i < values.count; i++) values.at[i] = tfcl_final_pair(loop, carried[i]);
  return values;
}

static tfcl_pairs run_steps(tfcl_panel_kernel *k, tfcl_pairs state, const tfcl_pairs *inputs,
                            tfcl_step_fn *step, tfcl_value first, tfcl_value count) {
  tfcl_builder *b = k->body;
  tfcl_value i;
  tfcl_loop loop = tfcl_begin_tile_loop(b, count, &i);
  const tfcl_carried_pair *carried = carry(b, &loop, &state);
  tfcl_pairs rows = load_rows(k, *inputs, tfcl_add(b, first, i));
  return finish(b, &loop, carried, step(b, &state, &rows));
}

// Gives the states that are `spacing` steps apart, from checkpoints that are KEPT times as far
// apart.
static tfcl_pairs replay(tfcl_builder *outer, tfcl_pairs checkpoints, const tfcl_pairs *inputs,
                         tfcl_step_fn *step, int64_t spacing) {
  const int64_t *sizes = inputs->at->re->shape.dims, states = tfcl_ceil_div(sizes[1], spacing);
  tfcl_panel_kernel k = tfcl_begin_panel_kernel(outer, "recurrence", 1, 1);
  tfcl_builder *b = k.body;
  tfcl_pairs state = load_rows(&k, checkpoints, tfcl_program_id(b, 1)), kept = state;
  tfcl_shape tile = TFCL_SHAPE(KEPT, LANES);
  for (int i = 0; i < kept.count; i++)
    kept.at[i] = TFCL_MAP_PARTS(tfcl_broadcast, b, state.at[i], tile);

  tfcl_value first = tfcl_scaled(b, tfcl_program_id(b, 1), KEPT), round;
  tfcl_value count = tfcl_count_from(b, first, tfcl_run_time_size(b, states), KEPT);
  tfcl_loop loop = tfcl_begin_tile_loop(b, tfcl_plus(b, count, -1), &round);
  const tfcl_carried_pair *carried_state = carry(b, &loop, &state);
  const tfcl_carried_pair *carried_kept = carry(b, &loop, &kept);
  tfcl_value steps = tfcl_run_time_size(b, spacing);
  state = run_steps(&k, state, inputs, step, tfcl_mul(b, tfcl_add(b, first, round), steps), steps);
  set_next(b, &loop, carried_state, &state);
  tfcl_value is_later = tfcl_lt(b, round, tfcl_iota(b, TFCL_I32, tile, 0));
  for (int i = 0; i < kept.count; i++)
    kept.at[i] = tfcl_complex_select(b, is_later, state.at[i], kept.at[i]);
  kept = finish(b, &loop, carried_kept, kept);
  tfcl_end_panel_kernel(&k, kept.at, kept.count, states, sizes[2]);
  return kept;
}

tfcl_pairs tfcl_run_recurrence(tfcl_builder *b, tfcl_pairs initial, const tfcl_pairs *inputs,
                               tfcl_step_fn *step) {
  int64_t spacing = 1;
  while (spacing < inputs->at->re->shape.dims[1]) spacing *= KEPT;
  tfcl_pairs states = initial;
  while ((spacing /= KEPT) && !b->error) states = replay(b, states, inputs, step, spacing);
  return states;
}
