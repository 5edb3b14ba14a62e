// control.h: builds loops and cases, and takes loops apart for rewriting.
//
// A loop's *region* is the nodes that depend on its COUNTER or CARRIED nodes. So whatever is
// invariant is outside the loop from the start, a formula in a body sees outer constants, and a
// pass that looks at one node at a time needs to know nothing of loops. Loops of one depth share
// their leaves, which are told apart as bound variables are: by the WHILE that they are read under.
// A branch's region is the nodes that nothing else needs.
#pragma once

#include "ir/builder.h"

enum { TFCL_MAX_LOOP_DEPTH = 8 };

static inline bool tfcl_varies(tfcl_value x, int64_t depth) { return x->loops >> depth & 1; }

typedef struct {
  tfcl_value initial, current, next, final;
} tfcl_carried;

typedef struct {
  int64_t depth;
  tfcl_value limit;
  TFCL_LIST(tfcl_carried) carried;  // The first is the condition.
  int first_assertion;
  bool needs_count;  // The limit must become a constant, so the loop must be counted by constants.
} tfcl_loop;

// loops.c: building a loop.

// Starts a loop whose first iteration runs if `condition` holds.
tfcl_loop tfcl_begin_loop(tfcl_builder *b, tfcl_value condition);

// Adds a carried value, and returns its index. The caller sets its `next`, and the condition's.
// With a null `initial` it is a stacked output, whose `final` is each iteration's `next`,
// along a new first axis. That needs `needs_count`.
int tfcl_carry(tfcl_builder *b, tfcl_loop *loop, tfcl_value initial);

// Sets `limit` and each `final`. Induction variables become functions of the counter, and the
// conditions on them become the limit. Assertions that were made since the start move outside.
void tfcl_end_loop(tfcl_builder *b, tfcl_loop *loop);

// Forgets a loop, so that its body can be built again.
void tfcl_cancel_loop(tfcl_builder *b, const tfcl_loop *loop);

// Whether the loop runs exactly `limit` times.
bool tfcl_is_counted(const tfcl_loop *loop);

// control.c: the nodes.

tfcl_value tfcl_case(tfcl_builder *b, tfcl_value condition, tfcl_value on_true,
                     tfcl_value on_false);

// The branch that the int32 scalar `index` selects, or the last if it is out of range.
tfcl_value tfcl_switch(tfcl_builder *b, tfcl_value index, const tfcl_value *branches, int count);

// Makes the assertions from number `first` on apply only if `condition` holds.
void tfcl_guard_assertions(tfcl_builder *b, int first, tfcl_value condition);

tfcl_value tfcl_tuple(tfcl_builder *b, const tfcl_value *values, int count);
tfcl_value tfcl_counter_of(tfcl_builder *b, const tfcl_loop *loop);

// Carries a stack of `count` values of the shape of `x`, of which each iteration writes its own.
// Returns its index.
int tfcl_carry_stack(tfcl_builder *b, tfcl_loop *loop, tfcl_value x, int64_t count);

// Adds the WHILE node as the loop describes it, and sets each `final` that is null.
void tfcl_add_while(tfcl_builder *b, tfcl_loop *loop);

// The reverse of that, for a WHILE whose operands are in `b`.
tfcl_loop tfcl_loop_of(tfcl_builder *b, tfcl_value x);

// Nodes in topological order.
typedef struct {
  tfcl_values nodes;
  tfcl_map positions;
} tfcl_region;  // Start from {.positions = {arena}}.

// Adds `x` and the nodes that it depends on, as far as they vary with the loop at `depth`. With a
// negative depth, adds all.
void tfcl_extend_region(tfcl_region *region, tfcl_value x, int64_t depth);

// The index of `x` in `nodes`, or -1.
int tfcl_position_in(const tfcl_region *region, tfcl_value x);

// Rebuilds each `next`. `rule` gets every node of the region, with its operands already rebuilt.
typedef tfcl_value tfcl_region_rule(tfcl_builder *b, tfcl_node node, void *context);
void tfcl_rewrite_body(tfcl_builder *b, tfcl_loop *loop, tfcl_region_rule *rule, void *context);

// Likewise for one value, which may be in another graph.
tfcl_value tfcl_rewrite_value(tfcl_builder *b, tfcl_value x, int64_t depth, tfcl_region_rule *rule,
                              void *context);

// Replaces each CARRIED node in the body by its entry of `values`, unless that is null.
void tfcl_replace_carried(tfcl_builder *b, tfcl_loop *loop, tfcl_value *values);
