// outline.h: makes each loop's body and each branch a unit of its own.
#pragma once

#include "compiler/nest/unit.h"

// Sets the unit's graph and calls. `graph` has loops or cases; the unit's has CALLs in their place.
// Each call's `control` is in `plan_arena`, and lacks only its slices and commands.
tfcl_status tfcl_outline(tfcl_unit *unit, const tfcl_graph *graph, tfcl_arena *plan_arena);
