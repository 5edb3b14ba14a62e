// hoist.h: takes out of a graph the work that depends on constant parameters alone, so that it can
// be done once for many runs. That includes packing the right operands of products.
#pragma once

#include "ir/ir.h"
#include "plan/target.h"

typedef struct {
  tfcl_graph once;      // It has no results if there is nothing to hoist.
  tfcl_ints constants;  // For each of its parameters, which one of the given graph's that is.
  tfcl_graph always;    // Its parameters are the given graph's, and then the results of `once`.
} tfcl_hoisted;

tfcl_status tfcl_hoist(tfcl_arena *arena, const tfcl_graph *graph, const tfcl_target *target,
                       tfcl_hoisted *hoisted);
