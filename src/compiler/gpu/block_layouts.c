// block_layouts.c: chooses the work-group and the layouts. Tiles with as many rows get the same
// rows in each work-item, so that a row's statistics serve them all from registers.
#include "compiler/gpu/block_layouts.h"

#include "compiler/gpu/tiles.h"

enum { MIN_ITEMS = 64, ITEM_ROWS = 4, MAX_ROW_ITEMS = 16 };

// Whether rounding `size` up to a multiple of `step` adds little.
static bool wastes_little(int64_t size, int64_t step) {
  return 4 * tfcl_round_up(size, step) <= 5 * size;
}

int tfcl_block_items(const tfcl_block_emitter *g) {
  const tfcl_target *target = g->k->target;
  int64_t for_dots = 0, for_others = 1;
  for (int i = 0; i < g->unit.graph.nodes.count; i++) {
    tfcl_value x = g->unit.graph.nodes.at[i];
    if (!g->is_tile[i]) continue;
    for_others = tfcl_max_i64(for_others, tfcl_size(x) / 4);
    if (x->op != TFCL_DOT) continue;
    // A matrix unit waits for local memory unless each subgroup reuses its fragments.
    int sums = tfcl_on_intel(target) ? 8 : tfcl_matrix_unit_of(target, x->in[0]->dtype) ? 32 : 16;
    for_dots = tfcl_max_i64(for_dots, tfcl_ceil_div(tfcl_size(x), sums));
  }
  int64_t items = tfcl_power_of_two_from(tfcl_max_i64(for_dots ? for_dots : for_others, MIN_ITEMS));
  return (int)tfcl_min_i64(items, target->max_group_size);
}

static void place_subgroups(tfcl_dot_tiling *t, bool by_rows) {
  for (int i = 0; i < 3; i++)
    t->fragment[i] = t->unit->sizes[i], t->layouts[i] = *t->unit->layouts[i];
  t->subgroups[0] = t->subgroups[1] = 1;
  for (int items = tfcl_subgroup_size(t->unit); items < t->items; items *= 2) {
    int axis = !by_rows && t->tile[1] / t->subgroups[1] >= t->tile[0] / t->subgroups[0];
    if (tfcl_fragment_spacing(t, axis) >= t->tile[axis]) axis = !axis;
    t->subgroups[axis] *= 2;
  }
}

static void place_items(tfcl_dot_tiling *t) {
  int group[2], lanes[] = {4, 4};
  group[0] = (int)tfcl_min_i64(tfcl_power_of_two_from(tfcl_ceil_div(t->tile[0], ITEM_ROWS)),
                               tfcl_min_i64(MAX_ROW_ITEMS, t->items));
  group[1] = t->items / group[0];
  for (int axis = 0; axis < 2; axis++)
    while (lanes[axis] > 1 &&
           !wastes_little(tfcl_ceil_div(t->tile[axis], group[axis]), lanes[axis]))
      lanes[axis] /= 2;
  tfcl_use_outer_products(t, group, lanes);
}

tfcl_dot_tiling tfcl_tile_block_dot(const tfcl_kernel_builder *k, tfcl_value dot, bool by_rows) {
  tfcl_dot_tiling t = {
      tfcl_matrix_unit_of(k->target, dot->in[0]->dtype),
      {(int)dot->shape.dims[0], (int)dot->shape.dims[1], (int)tfcl_reduction_length(dot)},
      .items = (int)k->group_size,
      .stages = 1};
  if (t.unit)
    place_subgroups(&t, by_rows);
  else
    place_items(&t);
  for (int axis = 0; axis < 3; axis++)
    t.tile[axis] = (int)tfcl_round_up(t.tile[axis],
                                      axis < 2 ? tfcl_fragment_spacing(&t, axis) : t.fragment[2]);
  int unroll = t.unit ? 2 : t.tile[0] * t.tile[1] > 16 * t.items ? 4 : 8;
  if (tfcl_on_intel(k->target)) unroll /= 2;
  t.unroll = (int)tfcl_gcd(t.tile[2] / t.fragment[2], unroll);
  return t;
}

tfcl_distribution tfcl_distribute_sums(tfcl_value dot, const tfcl_dot_tiling *t) {
  tfcl_distribution d = {{(int)dot->shape.dims[0], (int)dot->shape.dims[1]}, t->layouts[2]};
  for (int axis = 1; axis >= 0; axis--) {
    int spacing = tfcl_fragment_spacing(t, axis);
    tfcl_add_digit(d.layout.items, t->subgroups[axis], axis, t->fragment[axis]);
    tfcl_add_digit(d.layout.registers, t->tile[axis] / spacing, axis, spacing);
  }
  return d;
}

tfcl_distribution tfcl_distribute_rows(const tfcl_kernel_builder *k, tfcl_dtype dtype, int64_t rows,
                                       int64_t columns) {
  int64_t items = k->group_size, width = tfcl_dtype_size(dtype) == 2 ? 8 : 4;
  while (width > 1 && (columns % width || rows * columns < width * items)) width /= 2;
  int64_t vectors = columns / width, along = tfcl_min_i64(tfcl_power_of_two_from(vectors), items);
  while (along > 4 && 2 * rows * along > items && !wastes_little(vectors, along)) along /= 2;
  int64_t across = tfcl_min_i64(items / along, tfcl_power_of_two_from(rows));
  int64_t lines = tfcl_ceil_div(rows, across), adjacent = lines & -lines;
  tfcl_distribution d = {{(int)rows, (int)columns}};
  tfcl_add_digit(d.layout.items, along, 1, width);
  tfcl_add_digit(d.layout.items, across, 0, adjacent);
  tfcl_add_digit(d.layout.items, items / along / across, TFCL_NO_AXIS, 0);
  tfcl_add_digit(d.layout.registers, width, 1, 1);
  tfcl_add_digit(d.layout.registers, adjacent, 0, 1);
  tfcl_add_digit(d.layout.registers, lines / adjacent, 0, adjacent * across);
  tfcl_add_digit(d.layout.registers, tfcl_ceil_div(vectors, along), 1, width * along);
  return d;
}

tfcl_distribution tfcl_without_tile_axis(const tfcl_distribution *d, int axis) {
  tfcl_distribution rest = {{d->sizes[0], d->sizes[1]}};
  rest.sizes[axis] = 1;
  for (const tfcl_digit *digit = d->layout.items; digit->count; digit++)
    tfcl_add_digit(rest.layout.items, digit->count,
                   digit->axis == axis ? TFCL_NO_AXIS : digit->axis, digit->step);
  for (const tfcl_digit *digit = d->layout.registers; digit->count; digit++)
    if (digit->axis != axis)
      tfcl_add_digit(rest.layout.registers, digit->count, digit->axis, digit->step);
  return rest;
}

int tfcl_layout_extent(const tfcl_layout *layout, int axis) {
  return 1 + tfcl_coordinate(layout->items, tfcl_digit_range(layout->items) - 1, axis) +
         tfcl_coordinate(layout->registers, tfcl_digit_range(layout->registers) - 1, axis);
}

tfcl_layout tfcl_extend_layout(tfcl_layout layout, int axis, int size) {
  int extent = tfcl_layout_extent(&layout, axis);
  tfcl_add_digit(layout.registers, tfcl_ceil_div(size, extent), axis, extent);
  return layout;
}

tfcl_layout tfcl_transpose_layout(tfcl_layout layout) {
  for (int i = 0; i < 2 * TFCL_MAX_DIGITS; i++) {
    tfcl_digit *digit = &(i % 2 ? layout.items : layout.registers)[i / 2];
    if (digit->axis != TFCL_NO_AXIS) digit->axis = !digit->axis;
  }
  return layout;
}

tfcl_expr tfcl_has_first_copy(tfcl_kernel_builder *k, const tfcl_layout *layout) {
  tfcl_expr is_first = NULL;
  int below = 1;
  for (const tfcl_digit *digit = layout->items; digit->count; below *= digit++->count)
    if (digit->axis == TFCL_NO_AXIS)
      is_first = AND(is_first, LESS(MOD(DIV(tfcl_k_item(k), below), digit->count), 1));
  return is_first;
}
