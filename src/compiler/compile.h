// compile.h: from a graph to a plan: OpenCL C kernels, their order and their memory.
// Compiling calls no driver and keeps no state, so any thread may do it.
#pragma once

#include "plan/plan.h"
#include "plan/target.h"

// The plan lives in `arena`, and refers to neither `graph` nor `scratch`, which has the listing.
tfcl_status tfcl_compile(tfcl_arena *arena, tfcl_arena *scratch, const tfcl_graph *graph,
                         const tfcl_target *target, tfcl_shape_mode sizes, tfcl_plan *plan,
                         tfcl_listing *listing);
