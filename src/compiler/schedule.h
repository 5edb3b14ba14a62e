// schedule.h: gives each fusion to the schedule that writes its kernel.
#pragma once

#include "compiler/codegen/kernel.h"

// Appends the group's draft. A user's kernel has one for each configuration.
tfcl_status tfcl_emit_fusion(const tfcl_unit *unit, const tfcl_fusion *group,
                             tfcl_emitted_list *drafts);
