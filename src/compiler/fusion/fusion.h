// fusion.h: the passes that group nodes into kernels and assign buffers, in the order they run.
#pragma once

#include "compiler/nest/unit.h"

void tfcl_find_predicates(tfcl_unit *unit);
void tfcl_choose_fusion_roots(tfcl_unit *unit);

// Groups the fusion roots into kernels, and finds which roots are stored.
void tfcl_fuse(tfcl_unit *unit);

// Orders the fusions for low peak memory, and so that variables can be updated in place.
void tfcl_order_fusions(tfcl_unit *unit);

// Gives each tensor a buffer slice. For the outermost unit, fills in the plan's blocks and
// transfers. Its callees must have theirs already.
tfcl_status tfcl_assign_buffers(tfcl_unit *unit, tfcl_arena *plan_arena, tfcl_plan *plan);
