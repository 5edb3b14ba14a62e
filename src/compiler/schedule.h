// schedule.h: gives each fusion to the schedule that writes its kernel.
#pragma once

#include "compiler/codegen/kernel.h"

// Appends the group's draft. A user's kernel has one for each configuration.
tfcl_status tfcl_add_drafts(const tfcl_unit *unit, const tfcl_group *group, tfcl_drafts *drafts);
