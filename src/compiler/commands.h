// commands.h: turns a unit's fusions into the commands of a plan.
#pragma once

#include "compiler/nest/unit.h"

// After buffer assignment. The commands go to the unit's region, or else to the plan itself. The
// launches go to the plan, in `arena`, and their sources to the listing.
tfcl_status tfcl_emit_commands(const tfcl_unit *unit, tfcl_arena *arena, tfcl_plan *plan,
                               tfcl_listing *listing);
