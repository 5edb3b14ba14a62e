// unit.h: the state of one compilation, which the passes share.
#pragma once

#include "plan/plan.h"
#include "plan/target.h"

// The passes' results for one node.
typedef struct {
  bool live;           // A kernel computes or reads it.
  bool unconditional;  // While rewriting: more than the branches of cases needs it.
  bool root;  // A fusion root: computed once, in one fusion. Other nodes are inlined in each user.
  bool stored;           // A root that is read outside its fusion, and so is written to memory.
  int fusion;            // The fusion that a root belongs to.
  int result;            // The graph result that it is stored to, or -1.
  tfcl_value predicate;  // If not null, a bool scalar: the node is needed only if it is true.
  int readers;           // How many fusions read it from memory.
  int last_use;          // The last fusion, in order, that reads it from memory; or -1.
  tfcl_value reuses;     // The temporary whose buffer it takes over, or null.
  tfcl_buffer_slice slice;
} tfcl_node_info;

// What one kernel computes. Both lists hold node ids.
typedef struct {
  tfcl_ints members;  // Its fusion roots, in the graph's order.
  tfcl_ints inputs;   // The tensors in memory that it reads.
  int first, last;    // The positions of the fusions that are meant to share its launch.
} tfcl_fusion;

// A region of a CALL, as a unit of its own. Its first parameters are the call's outputs, which it
// updates as if they were variables. The rest are values that it captures.
typedef struct {
  struct tfcl_unit *unit;
  tfcl_values captured;  // In the caller's graph.
} tfcl_callee;

typedef struct {
  tfcl_values initial;  // Per output: what it starts as, or null if that does not matter.
  tfcl_value selector;  // The limit or the condition, unless the host computes it.
  tfcl_callee callees[2];
  int callee_count;  // 1 for a loop.
  tfcl_control *control;
} tfcl_call_site;

typedef struct tfcl_unit {
  tfcl_arena *arena;
  const tfcl_target *target;
  bool static_shapes;  // Whether a kernel's text may depend on sizes.
  tfcl_graph graph;
  tfcl_node_info *info;
  TFCL_LIST(tfcl_fusion) fusions;
  TFCL_LIST(tfcl_call_site) calls;
  tfcl_region_plan *region;   // Null for the outermost unit.
  TFCL_LIST(int64_t) blocks;  // The sizes of its scratch blocks.
} tfcl_unit;

// All members of a fusion have the same predicate.
static inline tfcl_value tfcl_predicate_of(const tfcl_unit *unit, const tfcl_ints *members) {
  return unit->info[members->at[0]].predicate;
}

// Parameters and constants other than splats are in memory before any kernel runs.
static inline bool tfcl_is_input(tfcl_value x) {
  return x->op == TFCL_PARAM || (x->op == TFCL_CONST && x->constant.data);
}

static inline bool tfcl_is_reduction(tfcl_value x) {
  return x->op == TFCL_REDUCE || x->op == TFCL_DOT;
}

static inline bool tfcl_is_unfusible(tfcl_value x) {
  return tfcl_has(x->op, TFCL_IS_UNFUSIBLE) || (x->op == TFCL_RANDOM && !x->random.inlined);
}

// Whether operand `k` of `x` cannot be inlined.
static inline bool tfcl_needs_memory(tfcl_value x, int k) {
  return x->op == TFCL_SCATTER || x->op == TFCL_UPDATE_SLICE ? k == 0 : tfcl_is_unfusible(x);
}

static inline tfcl_value tfcl_skip_reshape(tfcl_value x) {
  return x->op == TFCL_RESHAPE ? x->in[0] : x;
}

// A narrowing to a half type or a byte is not transparent, so that the narrow value is stored.
static inline bool tfcl_is_transparent(tfcl_value x) {
  if (x->op != TFCL_CONVERT) return tfcl_is_view(x->op);
  bool narrow = tfcl_dtype_in(x->dtype, TFCL_HALVES) || x->dtype == TFCL_I8 || x->dtype == TFCL_U8;
  return !narrow || tfcl_byte_magnitude(x->in[0]);
}

// The elements that a kernel computes for `x`. Of an UPDATE_SLICE, it stores only the update.
static inline tfcl_value tfcl_computed_part(tfcl_value x) {
  return x->op == TFCL_UPDATE_SLICE ? x->in[1] : x;
}

static inline const tfcl_call_site *tfcl_call_site_of(const tfcl_unit *unit, tfcl_value call) {
  return &unit->calls.at[call->control.index];
}

// The tensor that `x` is an update of, and whose buffer it would best take over; or null.
static inline tfcl_value tfcl_updated_operand(const tfcl_unit *unit, tfcl_value x) {
  bool updates = x->op == TFCL_SCATTER || x->op == TFCL_CONDITIONAL || x->op == TFCL_UPDATE_SLICE;
  tfcl_value old = updates ? x->in[0] : NULL;
  if (x->op == TFCL_GET) old = tfcl_call_site_of(unit, x->in[0])->initial.at[x->control.index];
  return old ? tfcl_skip_reshape(old) : NULL;
}

// After buffer assignment: whether `x` has the buffer slice of that tensor.
static inline bool tfcl_is_in_place(const tfcl_unit *unit, tfcl_value x) {
  tfcl_buffer_slice from = unit->info[tfcl_updated_operand(unit, x)->id].slice,
                    to = unit->info[x->id].slice;
  return from.kind == to.kind && from.index == to.index && from.offset == to.offset;
}
