// compile.h: compiles a graph to a plan: OpenCL C kernels, their order and their buffers. Compiling
// calls no driver and keeps no state, so any thread may do it.
#pragma once

#include "plan/plan.h"
#include "plan/target.h"

// The plan is allocated in `arena` and points into nothing else. The listing is in `scratch`.
tfcl_status tfcl_compile(tfcl_arena *arena, tfcl_arena *scratch, const tfcl_graph *graph,
                         const tfcl_target *target, tfcl_shape_mode mode, tfcl_plan *plan,
                         tfcl_listing *listing);
