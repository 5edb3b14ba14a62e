// unit.h: the state of one compilation, which the passes share.
#pragma once

#include "plan/plan.h"
#include "plan/target.h"

// What the passes find out about one node.
typedef struct {
  bool live;    // A kernel computes or reads it.
  bool root;    // Computed once, as a member of one group. Other nodes are inlined in each user.
  bool stored;  // A root that something outside its group reads.
  int fusion;   // Of a root.
  int result;   // The result that it is written for, or -1.
  tfcl_value predicate;  // If not null, a bool scalar: only where that holds is the node needed.
  tfcl_buffer_slice slice;
} tfcl_node_info;

// The roots that one kernel computes, in the graph's order. All lists hold node numbers.
typedef struct {
  tfcl_ints members;
  tfcl_ints inputs;  // The tensors in memory that it reads.
} tfcl_fusion;

typedef struct {
  tfcl_arena *arena;
  const tfcl_target *target;
  bool static_shapes;  // Whether sizes may shape a kernel's text.
  tfcl_graph graph;
  tfcl_node_info *info;
  TFCL_LIST(tfcl_fusion) fusions;
} tfcl_unit;

// A group's members all have one predicate.
static inline tfcl_value tfcl_predicate_of(const tfcl_unit *unit, const tfcl_ints *members) {
  return unit->info[members->at[0]].predicate;
}

// Parameters and listed constants are in memory from the start.
static inline bool tfcl_is_input(tfcl_value x) {
  return x->op == TFCL_PARAM || (x->op == TFCL_CONST && x->constant.data);
}

static inline bool tfcl_is_reduction(tfcl_value x) {
  return x->op == TFCL_REDUCE || x->op == TFCL_DOT;
}

// These have a kernel each, which fuses with nothing and reads its operands from memory.
static inline bool tfcl_is_unfusible(tfcl_value x) {
  return x->op >= TFCL_SCAN && x->op <= TFCL_OUTPUT;
}

// The node that has the same elements in the same order.
static inline tfcl_value tfcl_skip_reshape(tfcl_value x) {
  return x->op == TFCL_RESHAPE ? x->in[0] : x;
}

// Once memory is planned: whether `x` lies where its first operand did.
static inline bool tfcl_is_in_place(const tfcl_unit *unit, tfcl_value x) {
  tfcl_buffer_slice from = unit->info[tfcl_skip_reshape(x->in[0])->id].slice,
                    to = unit->info[x->id].slice;
  return from.kind == to.kind && from.index == to.index && from.offset == to.offset;
}
