// unit.h: the state of one compilation, which the passes share.
#pragma once

#include "plan/plan.h"
#include "plan/target.h"

// The passes' results for one node.
typedef struct {
  bool live;  // A kernel computes or reads it.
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
} tfcl_fusion;

typedef struct {
  tfcl_arena *arena;
  const tfcl_target *target;
  bool static_shapes;  // Whether a kernel's text may depend on sizes.
  tfcl_graph graph;
  tfcl_node_info *info;
  TFCL_LIST(tfcl_fusion) fusions;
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

static inline bool tfcl_is_unfusible(tfcl_value x) { return tfcl_has(x->op, TFCL_IS_UNFUSIBLE); }

static inline tfcl_value tfcl_skip_reshape(tfcl_value x) {
  return x->op == TFCL_RESHAPE ? x->in[0] : x;
}

// After buffer assignment: whether `x` has the buffer slice of its first operand.
static inline bool tfcl_is_in_place(const tfcl_unit *unit, tfcl_value x) {
  tfcl_buffer_slice from = unit->info[tfcl_skip_reshape(x->in[0])->id].slice,
                    to = unit->info[x->id].slice;
  return from.kind == to.kind && from.index == to.index && from.offset == to.offset;
}
