// buffers.c: buffer assignment. Results and variables are written straight to their destinations.
// Temporaries are packed into scratch blocks by live range: largest first, into the lowest gap.
#include <inttypes.h>
#include <stdlib.h>

#include "compiler/fusion/fusion.h"
#include "compiler/nest/nest.h"

enum {
  ALIGNMENT = 64,
  CACHE_WAY_BYTES = 4096,
  // Above this many bytes, a separate upload is cheaper than a copy into the staging buffer.
  MAX_STAGED_BYTES = 32 << 10,
};

typedef struct {
  int64_t bytes;
  int start, end;  // Positions in the order of fusions, inclusive.
  tfcl_buffer_slice *slice;
} live_range;

typedef TFCL_LIST(live_range) live_ranges;

static int by_size(const void *first, const void *second) {
  const live_range *a = first, *b = second;
  return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : a->start - b->start;
}

// The lowest offset at which `range` fits among `placed`, which is sorted by offset.
static int64_t lowest_gap(const live_ranges *placed, const live_range *range) {
  int64_t offset = 0;
  for (int i = 0; i < placed->count; i++) {
    const live_range *other = &placed->at[i];
    if (other->start > range->end || range->start > other->end) continue;
    if (other->slice->offset >= offset + range->bytes) break;
    offset = tfcl_max_i64(offset, other->slice->offset + other->bytes);
  }
  return offset;
}

static void pack(tfcl_unit *unit, live_ranges *all) {
  // A block is carved from an allocator region that must itself be under the limit, so leave slack.
  int64_t limit = tfcl_min_i64(unit->target->max_allocation / 2, 1 << 30);
  live_ranges *blocks = TFCL_NEW(unit->arena, live_ranges, all->count);
  if (all->count) qsort(all->at, all->count, sizeof *all->at, by_size);
  for (int i = 0; i < all->count; i++) {
    live_range *range = &all->at[i];
    int block = 0;
    int64_t offset = lowest_gap(&blocks[0], range);
    while (offset && offset + range->bytes > tfcl_max_i64(limit, unit->blocks.at[block]))
      offset = lowest_gap(&blocks[++block], range);
    if (block == unit->blocks.count) TFCL_PUSH(unit->arena, unit->blocks, 0);
    unit->blocks.at[block] = tfcl_max_i64(unit->blocks.at[block], offset + range->bytes);
    *range->slice = (tfcl_buffer_slice){TFCL_IN_BLOCK, block, offset};

    live_ranges *placed = &blocks[block];
    int at = TFCL_PUSH(unit->arena, *placed, *range);
    for (; at && placed->at[at - 1].slice->offset > offset; at--)
      placed->at[at] = placed->at[at - 1];
    placed->at[at] = *range;
  }
}

// Whether `x` is a scatter that stays correct when it updates `old` in place.
static bool scatters_into(tfcl_value x, tfcl_value old) {
  return x->op == TFCL_SCATTER && tfcl_skip_reshape(x->in[0]) == old &&
         tfcl_skip_reshape(x->in[1]) != old && tfcl_skip_reshape(x->in[2]) != old;
}

// Whether the output `x` of a call starts as `old`, which the call reads in no other way.
static bool carries_alone(const tfcl_unit *unit, tfcl_value x, tfcl_value old) {
  int uses = 0;
  tfcl_value tuple = x->in[0]->in[0];
  for (; tuple; tuple = tuple->in[1]) uses += tfcl_skip_reshape(tuple->in[0]) == old;
  return uses == 1 && tfcl_updated_operand(unit, x) == old;
}

// Whether the kernel of `x` reads each element of `old` only where it writes that element.
static bool can_run_in_place(const tfcl_unit *unit, tfcl_value x, tfcl_value old) {
  if (x->op == TFCL_GET) return carries_alone(unit, x, old);
  if (tfcl_is_unfusible(x)) return scatters_into(x, old);
  if (x->op == TFCL_UPDATE_SLICE && tfcl_updated_operand(unit, x) != old) return false;
  const tfcl_fusion *fusion = &unit->fusions.at[unit->info[x->id].fusion];
  tfcl_nest nest;
  return tfcl_build_nest(unit->arena, unit, &fusion->members, TFCL_STORE_NEEDED, &nest) &&
         tfcl_can_store_in_place(&nest, x, old);
}

// The temporary whose buffer `x` reuses, if `x` is an update of it and its last reader.
static tfcl_value reused_operand(const tfcl_unit *unit, tfcl_value x) {
  tfcl_value old = unit->info[x->id].root ? tfcl_updated_operand(unit, x) : NULL;
  if (!old) return NULL;
  bool temporary = unit->info[old->id].root && unit->info[old->id].result < 0;
  bool dies_here = unit->info[old->id].last_use == unit->info[x->id].fusion;
  return temporary && dies_here && can_run_in_place(unit, x, old) ? old : NULL;
}

// The node that first writes to the buffer of `x`.
static tfcl_value first_writer(const tfcl_unit *unit, tfcl_value x) {
  while (unit->info[x->id].reuses) x = unit->info[x->id].reuses;
  return x;
}

// Whether `x` can be written over `old`: nothing may read `old` afterwards.
static bool can_overwrite(const tfcl_unit *unit, tfcl_value x, tfcl_value old) {
  x = first_writer(unit, x);
  int step = unit->info[x->id].fusion, last_use = unit->info[old->id].last_use;
  return last_use == step ? can_run_in_place(unit, x, old) : last_use < step;
}

// Assigns a result its destination buffer, if it can be written there directly.
static bool assign_destination(tfcl_unit *unit, tfcl_value x) {
  tfcl_node_info *info = &unit->info[x->id];
  if (info->result < 0) return false;
  const tfcl_result *result = &unit->graph.results.at[info->result];
  if (result->to == TFCL_TO_DEVICE) {
    info->slice = (tfcl_buffer_slice){TFCL_IN_RESULT, info->result, 0};
    return true;
  }
  bool in_place = result->to == TFCL_TO_PARAM &&
                  can_overwrite(unit, x, unit->graph.params.at[result->param].value);
  if (in_place) info->slice = (tfcl_buffer_slice){TFCL_IN_PARAM, result->param, 0};
  return in_place;
}

static bool is_uploaded(const tfcl_unit *unit, tfcl_value x) {
  return tfcl_is_input(x) && (x->op == TFCL_CONST || unit->graph.params.at[x->param].on_host);
}

static bool is_staged(const tfcl_unit *unit, tfcl_value x) {
  return is_uploaded(unit, x) && tfcl_bytes_of(x) <= MAX_STAGED_BYTES;
}

static void list_transfers(tfcl_unit *unit, tfcl_arena *arena, tfcl_plan *plan) {
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    tfcl_node_info *info = &unit->info[i];
    tfcl_transfer transfer = {info->slice, tfcl_bytes_of(x), info->result, NULL};
    if (is_uploaded(unit, x) && info->last_use >= 0) {
      if (x->op == TFCL_PARAM)
        transfer.index = (int)x->param;
      else
        transfer.data = tfcl_arena_copy(arena, x->constant.data, transfer.bytes);
      if (is_staged(unit, x)) {
        info->slice = plan->staging_slice;
        info->slice.offset += transfer.slice.offset;
        TFCL_PUSH(arena, plan->staged, transfer);
      } else {
        TFCL_PUSH(arena, plan->uploads, transfer);
      }
    } else if (info->result >= 0 && unit->graph.results.at[info->result].to == TFCL_TO_HOST) {
      TFCL_PUSH(arena, plan->downloads, transfer);
    }
  }
}

// The first device parameter that only the kernel of `x` reads, or that `x` updates, and that `x`
// can be written over.
static tfcl_value find_donated_param(const tfcl_unit *unit, const bool *taken, tfcl_value x) {
  x = first_writer(unit, x);
  bool updates = x->op == TFCL_UPDATE_SLICE || x->op == TFCL_GET;
  for (int i = 0; i < unit->graph.params.count && (updates || !tfcl_is_unfusible(x)); i++) {
    tfcl_value old = unit->graph.params.at[i].value;
    if (!taken[old->id] && (updates || unit->info[old->id].readers == 1) &&
        unit->info[old->id].last_use == unit->info[x->id].fusion && !is_uploaded(unit, old) &&
        old->dtype == x->dtype && tfcl_size(old) == tfcl_size(x) && can_overwrite(unit, x, old))
      return old;
  }
  return NULL;
}

// Writing over an input halves a kernel's memory traffic, as when a loop adds to an accumulator.
static void list_donations(const tfcl_unit *unit, tfcl_arena *arena, tfcl_plan *plan) {
  const tfcl_graph *graph = &unit->graph;
  bool *taken = TFCL_NEW(unit->arena, bool, graph->nodes.count);
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *result = &graph->results.at[i];
    if (result->to == TFCL_TO_PARAM) taken[graph->params.at[result->param].value->id] = true;
    TFCL_PUSH(arena, plan->donated, -1);
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    const tfcl_node_info *info = &unit->info[i];
    if (info->result < 0 || info->slice.kind != TFCL_IN_RESULT) continue;
    tfcl_value old = find_donated_param(unit, taken, graph->nodes.at[i]);
    if (!old) continue;
    plan->donated.at[info->result] = (int)old->param;
    taken[old->id] = true;
  }
}

static tfcl_status check_size(const tfcl_unit *unit, tfcl_value x) {
  int64_t bytes = tfcl_bytes_of(x), limit = unit->target->max_allocation;
  if (bytes > limit)
    return tfcl_error(TFCL_RESOURCE_EXHAUSTED,
                      "a tensor of %s takes %" PRId64
                      " bytes, and the device allocates at most %" PRId64 " at once",
                      tfcl_type_text(unit->arena, x), bytes, limit);
  return TFCL_OK;
}

// Each callee's scratch blocks are temporaries of its call.
static void add_callee_blocks(tfcl_unit *unit, tfcl_arena *plan_arena, live_ranges *all) {
  for (int f = 0; f < unit->fusions.count; f++) {
    tfcl_value x = unit->graph.nodes.at[unit->fusions.at[f].members.at[0]];
    const tfcl_call_site *site = x->op == TFCL_CALL ? tfcl_call_site_of(unit, x) : NULL;
    for (int c = 0; site && c < site->callee_count; c++) {
      const tfcl_unit *callee = site->callees[c].unit;
      tfcl_buffer_slice *slices = TFCL_NEW(plan_arena, tfcl_buffer_slice, callee->blocks.count);
      callee->region->blocks.at = slices, callee->region->blocks.count = callee->blocks.count;
      for (int i = 0; i < callee->blocks.count; i++)
        TFCL_PUSH(unit->arena, *all, (live_range){callee->blocks.at[i], f, f, &slices[i]});
    }
  }
}

// A region's result that cannot be written in place gets a block to itself.
static void add_swap(tfcl_unit *unit, tfcl_arena *plan_arena, tfcl_value x) {
  tfcl_node_info *info = &unit->info[x->id];
  int block = TFCL_PUSH(unit->arena, unit->blocks, tfcl_round_up(tfcl_bytes_of(x), ALIGNMENT));
  info->slice = (tfcl_buffer_slice){TFCL_IN_BLOCK, block, 0};
  TFCL_PUSH(plan_arena, unit->region->swaps,
            (tfcl_swap){unit->graph.results.at[info->result].param, block, tfcl_bytes_of(x)});
}

// Sets `last_use` and `reuses`. Returns a flag per node: whether another takes over its buffer.
static const bool *find_reuses(tfcl_unit *unit) {
  for (int i = 0; i < unit->graph.nodes.count; i++) unit->info[i].last_use = -1;
  for (int f = 0; f < unit->fusions.count; f++)
    for (int i = 0; i < unit->fusions.at[f].inputs.count; i++)
      unit->info[unit->fusions.at[f].inputs.at[i]].last_use = f;
  bool *is_reused = TFCL_NEW(unit->arena, bool, unit->graph.nodes.count);
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value reused = reused_operand(unit, unit->graph.nodes.at[i]);
    if (reused && !is_reused[reused->id])
      unit->info[i].reuses = reused, is_reused[reused->id] = true;
  }
  return is_reused;
}

tfcl_status tfcl_assign_buffers(tfcl_unit *unit, tfcl_arena *plan_arena, tfcl_plan *plan) {
  int end = unit->fusions.count;
  const bool *is_reused = find_reuses(unit);
  tfcl_values swapped = {0};
  live_ranges all = {0};
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    tfcl_node_info *info = &unit->info[i];
    if (is_reused[i] || (!info->stored && info->last_use < 0)) continue;
    TFCL_RETURN_IF_ERROR(check_size(unit, x));
    int64_t bytes = tfcl_round_up(tfcl_bytes_of(x), ALIGNMENT);
    // A loop sweeps many tensors of one size together, which must not all use the same cache set.
    if (x->op == TFCL_GET && bytes % CACHE_WAY_BYTES == 0) bytes += 3L * ALIGNMENT;
    if (is_staged(unit, x)) {
      info->slice.offset = plan->staging_bytes;
      plan->staging_bytes += bytes;
    } else if (is_uploaded(unit, x)) {
      TFCL_PUSH(unit->arena, all,
                (live_range){bytes, 0, unit->fusions.at[info->last_use].last, &info->slice});
    } else if (x->op == TFCL_PARAM) {
      info->slice = (tfcl_buffer_slice){TFCL_IN_PARAM, (int)x->param, 0};
    } else if (assign_destination(unit, x)) {
      continue;
    } else if (unit->region && info->result >= 0) {
      TFCL_PUSH(unit->arena, swapped, x);
    } else {
      const tfcl_fusion *fusions = unit->fusions.at;
      int start = fusions[unit->info[first_writer(unit, x)->id].fusion].first;
      int last = info->result >= 0 ? end : fusions[tfcl_max_i64(info->last_use, info->fusion)].last;
      TFCL_PUSH(unit->arena, all, (live_range){bytes, start, last, &info->slice});
    }
  }
  if (!unit->region && plan->staging_bytes)
    TFCL_PUSH(unit->arena, all, (live_range){plan->staging_bytes, 0, end, &plan->staging_slice});
  add_callee_blocks(unit, plan_arena, &all);
  pack(unit, &all);
  for (int i = 0; i < swapped.count; i++) add_swap(unit, plan_arena, swapped.at[i]);
  for (int i = unit->graph.nodes.count - 1; i >= 0; i--)
    if (unit->info[i].reuses) unit->info[unit->info[i].reuses->id].slice = unit->info[i].slice;
  if (unit->region) return TFCL_OK;
  for (int i = 0; i < unit->blocks.count; i++)
    TFCL_PUSH(plan_arena, plan->blocks, unit->blocks.at[i]);
  list_transfers(unit, plan_arena, plan);
  list_donations(unit, plan_arena, plan);
  return TFCL_OK;
}
