// hoist.h: splits off the part of a graph that depends only on guaranteed constants, so that it
// runs once for many calls. That includes prepacking the rhs of dots. Of the work on variables that
// the graph only reads, it takes what is small and would be a kernel, such as a batch norm's scale.
#pragma once

#include "ir/ir.h"
#include "plan/target.h"

typedef struct {
  tfcl_graph once;      // Has no results if there is nothing to hoist.
  tfcl_ints constants;  // Per parameter of `once`: its index in the original graph.
  tfcl_graph always;    // Takes the original parameters, and then the results of `once`.
} tfcl_hoisted;

tfcl_status tfcl_hoist(tfcl_arena *arena, const tfcl_graph *graph, const tfcl_target *target,
                       tfcl_hoisted *hoisted);
