// schedule.h: dispatches each fusion to the schedule that emits its kernel.
#pragma once

#include "compiler/codegen/launch.h"

// Appends the fusion's kernel, or for a user's kernel one per configuration.
tfcl_status tfcl_emit_fusion(const tfcl_unit *unit, const tfcl_fusion *fusion,
                             tfcl_emitted_list *kernels);
