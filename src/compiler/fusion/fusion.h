// fusion.h: the passes that group nodes into kernels and assign buffers, in the order they run.
#pragma once

#include "compiler/nest/unit.h"

void tfcl_find_predicates(tfcl_unit *unit);
void tfcl_choose_fusion_roots(tfcl_unit *unit);

// Groups the roots into kernels, and finds which are stored.
void tfcl_fuse(tfcl_unit *unit);

// Sorts the groups for a low peak of memory, and so that variables can be updated in place.
void tfcl_order_fusions(tfcl_unit *unit);

// Gives each tensor its place, and fills in the plan's blocks and transfers.
tfcl_status tfcl_assign_buffers(tfcl_unit *unit, tfcl_arena *plan_arena, tfcl_plan *plan);
