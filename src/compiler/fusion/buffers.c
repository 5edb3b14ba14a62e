// buffers.c: gives every tensor a place. Results and variables are written where they belong. The
// rest share scratch blocks: largest first, each goes into the lowest gap that is free for its
// life.
#include <inttypes.h>
#include <stdlib.h>

#include "compiler/fusion/fusion.h"
#include "compiler/nest/nest.h"

enum {
  ALIGNMENT = 64,
  // Copying more bytes than this into the parcel costs more than a command of their own.
  PARCEL_ITEM = 32 << 10,
};

typedef struct {
  int64_t bytes;
  int born, last_used;  // Positions among the launches.
  tfcl_buffer_slice *place;
} tenant;

typedef TFCL_LIST(tenant) tenants;

static int by_size(const void *first, const void *second) {
  const tenant *a = first, *b = second;
  return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1) : a->born - b->born;
}

// `residents` are sorted by offset.
static int64_t lowest_gap(const tenants *residents, const tenant *newcomer) {
  int64_t offset = 0;
  for (int i = 0; i < residents->count; i++) {
    const tenant *other = &residents->at[i];
    if (other->born > newcomer->last_used || newcomer->born > other->last_used) continue;
    if (other->place->offset >= offset + newcomer->bytes) break;
    offset = tfcl_max_i64(offset, other->place->offset + other->bytes);
  }
  return offset;
}

static void pack(const tfcl_unit *unit, tenants *all, tfcl_arena *plan_arena, tfcl_plan *plan) {
  // A block is carved from a region that is itself under the limit, so leave that some slack.
  int64_t limit = tfcl_min_i64(unit->target->max_allocation / 2, 1 << 30);
  tenants *blocks = TFCL_NEW(unit->arena, tenants, all->count);
  if (all->count) qsort(all->at, all->count, sizeof *all->at, by_size);
  for (int i = 0; i < all->count; i++) {
    tenant *newcomer = &all->at[i];
    int block = 0;
    int64_t offset = lowest_gap(&blocks[0], newcomer);
    while (offset && offset + newcomer->bytes > tfcl_max_i64(limit, plan->blocks.at[block]))
      offset = lowest_gap(&blocks[++block], newcomer);
    if (block == plan->blocks.count) TFCL_PUSH(plan_arena, plan->blocks, 0);
    plan->blocks.at[block] = tfcl_max_i64(plan->blocks.at[block], offset + newcomer->bytes);
    *newcomer->place = (tfcl_buffer_slice){TFCL_IN_BLOCK, block, offset};

    tenants *residents = &blocks[block];
    int at = TFCL_PUSH(unit->arena, *residents, *newcomer);
    for (; at && residents->at[at - 1].place->offset > offset; at--)
      residents->at[at] = residents->at[at - 1];
    residents->at[at] = *newcomer;
  }
}

// Whether `x` is a scatter that is right when it works in the memory of `old`.
static bool scatters_into(tfcl_value x, tfcl_value old) {
  return x->op == TFCL_SCATTER && tfcl_skip_reshape(x->in[0]) == old &&
         tfcl_skip_reshape(x->in[1]) != old && tfcl_skip_reshape(x->in[2]) != old;
}

// Whether the kernel of `x` reads each element of `old` only where it writes it.
static bool works_over(const tfcl_unit *unit, tfcl_value x, tfcl_value old) {
  if (tfcl_is_unfusible(x)) return scatters_into(x, old);
  const tfcl_fusion *group = &unit->fusions.at[unit->info[x->id].fusion];
  tfcl_nest body;
  return tfcl_build_nest(unit->arena, unit, &group->members, TFCL_STORE_NEEDED, &body) &&
         tfcl_can_store_in_place(&body, x, old);
}

// The temporary that `x` takes its memory from, as a scatter or a conditional that is its last
// reader, or null.
static tfcl_value donor_of(const tfcl_unit *unit, const int *last_used, tfcl_value x) {
  if ((x->op != TFCL_SCATTER && x->op != TFCL_CONDITIONAL) || !unit->info[x->id].root) return NULL;
  tfcl_value old = tfcl_skip_reshape(x->in[0]);
  bool temporary = unit->info[old->id].root && unit->info[old->id].result < 0;
  bool finished = last_used[old->id] == unit->info[x->id].fusion;
  return temporary && finished && works_over(unit, x, old) ? old : NULL;
}

// The node that first writes to the memory of `x`.
static tfcl_value first_writer(const tfcl_unit *unit, const int *last_used, tfcl_value x) {
  for (tfcl_value donor; (donor = donor_of(unit, last_used, x));) x = donor;
  return x;
}

// Whether `x` can be written over `old`, which nothing may read later.
static bool can_overwrite(const tfcl_unit *unit, const int *last_used, tfcl_value x,
                          tfcl_value old) {
  x = first_writer(unit, last_used, x);
  int step = unit->info[x->id].fusion;
  return last_used[old->id] == step ? works_over(unit, x, old) : last_used[old->id] < step;
}

// Places a stored root if it is written straight to its destination.
static bool place_result(tfcl_unit *unit, const int *last_used, tfcl_value x) {
  tfcl_node_info *fact = &unit->info[x->id];
  if (fact->result < 0) return false;
  const tfcl_result *result = &unit->graph.results.at[fact->result];
  if (result->to == TFCL_TO_DEVICE) {
    fact->slice = (tfcl_buffer_slice){TFCL_IN_RESULT, fact->result, 0};
    return true;
  }
  bool in_place = result->to == TFCL_TO_PARAM &&
                  can_overwrite(unit, last_used, x, unit->graph.params.at[result->param].value);
  if (in_place) fact->slice = (tfcl_buffer_slice){TFCL_IN_PARAM, result->param, 0};
  return in_place;
}

static bool is_uploaded(const tfcl_unit *unit, tfcl_value x) {
  return tfcl_is_input(x) && (x->op == TFCL_CONST || unit->graph.params.at[x->param].on_host);
}

static bool is_in_parcel(const tfcl_unit *unit, tfcl_value x) {
  return is_uploaded(unit, x) && tfcl_bytes_of(x) <= PARCEL_ITEM;
}

static void list_transfers(tfcl_unit *unit, const int *last_used, tfcl_arena *arena,
                           tfcl_plan *plan) {
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    tfcl_node_info *fact = &unit->info[i];
    tfcl_transfer transfer = {fact->slice, tfcl_bytes_of(x), fact->result, NULL};
    if (is_uploaded(unit, x) && last_used[i] >= 0) {
      if (x->op == TFCL_PARAM)
        transfer.index = (int)x->param;
      else
        transfer.data = tfcl_arena_copy(arena, x->constant.data, transfer.bytes);
      if (is_in_parcel(unit, x)) {
        fact->slice = plan->staging_slice;
        fact->slice.offset += transfer.slice.offset;
        TFCL_PUSH(arena, plan->staged, transfer);
      } else {
        TFCL_PUSH(arena, plan->uploads, transfer);
      }
    } else if (fact->result >= 0 && fact->slice.kind == TFCL_IN_BLOCK) {
      const tfcl_result *result = &unit->graph.results.at[fact->result];
      if (result->to == TFCL_TO_PARAM) {
        transfer.index = result->param;
        TFCL_PUSH(arena, plan->write_backs, transfer);
      } else {
        TFCL_PUSH(arena, plan->downloads, transfer);
      }
    }
  }
}

// The first device parameter that only the kernel of `x` reads, and that `x` can be written over.
static tfcl_value spare_for(const tfcl_unit *unit, const int *last_used, const int *readers,
                            tfcl_value x) {
  for (int i = 0; i < unit->graph.params.count && !tfcl_is_unfusible(x); i++) {
    tfcl_value old = unit->graph.params.at[i].value;
    if (readers[old->id] == 1 && last_used[old->id] == unit->info[x->id].fusion &&
        !is_uploaded(unit, old) && old->dtype == x->dtype && tfcl_size(old) == tfcl_size(x) &&
        can_overwrite(unit, last_used, x, old))
      return old;
  }
  return NULL;
}

// A kernel that writes where it reads has half as much to fetch, as when a loop adds to a total.
static void list_spares(const tfcl_unit *unit, const int *last_used, tfcl_arena *arena,
                        tfcl_plan *plan) {
  const tfcl_graph *graph = &unit->graph;
  int *readers = TFCL_NEW(unit->arena, int, graph->nodes.count);
  for (int g = 0; g < unit->fusions.count; g++)
    for (int i = 0; i < unit->fusions.at[g].inputs.count; i++)
      readers[unit->fusions.at[g].inputs.at[i]]++;
  for (int i = 0; i < graph->results.count; i++) {
    const tfcl_result *result = &graph->results.at[i];
    if (result->to == TFCL_TO_PARAM) readers[graph->params.at[result->param].value->id] = 0;
    TFCL_PUSH(arena, plan->donated, -1);
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    const tfcl_node_info *fact = &unit->info[i];
    if (fact->result < 0 || fact->slice.kind != TFCL_IN_RESULT) continue;
    tfcl_value old = spare_for(unit, last_used, readers, graph->nodes.at[i]);
    if (!old) continue;
    plan->donated.at[fact->result] = (int)old->param;
    readers[old->id] = 0;
  }
}

static tfcl_status check_size(const tfcl_unit *unit, tfcl_value x) {
  if (tfcl_bytes_of(x) > unit->target->max_allocation)
    return tfcl_error(TFCL_RESOURCE_EXHAUSTED,
                      "a tensor of %s takes %" PRId64
                      " bytes, and the device allocates at most "
                      "%" PRId64 " at once",
                      tfcl_type_text(unit->arena, x), tfcl_bytes_of(x),
                      unit->target->max_allocation);
  if (tfcl_size(x) > TFCL_MAX_INDEX)
    return tfcl_error(TFCL_UNIMPLEMENTED, "a tensor of %s has more than %d elements",
                      tfcl_type_text(unit->arena, x), TFCL_MAX_INDEX);
  return TFCL_OK;
}

tfcl_status tfcl_assign_buffers(tfcl_unit *unit, tfcl_arena *plan_arena, tfcl_plan *plan) {
  int end = unit->fusions.count, *last_used = TFCL_NEW(unit->arena, int, unit->graph.nodes.count);
  for (int i = 0; i < unit->graph.nodes.count; i++) last_used[i] = -1;
  for (int g = 0; g < end; g++)
    for (int i = 0; i < unit->fusions.at[g].inputs.count; i++)
      last_used[unit->fusions.at[g].inputs.at[i]] = g;

  bool *donates = TFCL_NEW(unit->arena, bool, unit->graph.nodes.count);
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value donor = donor_of(unit, last_used, unit->graph.nodes.at[i]);
    if (donor) donates[donor->id] = true;
  }

  tenants all = {0};
  for (int i = 0; i < unit->graph.nodes.count; i++) {
    tfcl_value x = unit->graph.nodes.at[i];
    tfcl_node_info *fact = &unit->info[i];
    if (donates[i] || (!fact->stored && last_used[i] < 0)) continue;
    TFCL_RETURN_IF_ERROR(check_size(unit, x));
    int64_t bytes = tfcl_round_up(tfcl_bytes_of(x), ALIGNMENT);
    if (is_in_parcel(unit, x)) {
      fact->slice.offset = plan->staging_bytes;
      plan->staging_bytes += bytes;
    } else if (is_uploaded(unit, x)) {
      TFCL_PUSH(unit->arena, all, (tenant){bytes, 0, last_used[i], &fact->slice});
    } else if (x->op == TFCL_PARAM) {
      fact->slice = (tfcl_buffer_slice){TFCL_IN_PARAM, (int)x->param, 0};
    } else if (!place_result(unit, last_used, x)) {
      int born = unit->info[first_writer(unit, last_used, x)->id].fusion;
      TFCL_PUSH(
          unit->arena, all,
          (tenant){bytes, born, fact->result >= 0 ? end : (int)tfcl_max_i64(last_used[i], born),
                   &fact->slice});
    }
  }
  if (plan->staging_bytes)
    TFCL_PUSH(unit->arena, all, (tenant){plan->staging_bytes, 0, end, &plan->staging_slice});
  pack(unit, &all, plan_arena, plan);
  for (int i = unit->graph.nodes.count - 1; i >= 0; i--) {
    tfcl_value donor = donor_of(unit, last_used, unit->graph.nodes.at[i]);
    if (donor) unit->info[donor->id].slice = unit->info[i].slice;
  }
  list_transfers(unit, last_used, plan_arena, plan);
  list_spares(unit, last_used, plan_arena, plan);
  return TFCL_OK;
}
