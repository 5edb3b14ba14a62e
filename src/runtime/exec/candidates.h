// candidates.h: chooses among a custom kernel's configurations, by timing them on the operands of
// the first run. Any thread may call.
#pragma once

#include "runtime/exec/executable.h"

// Gets the kernels for the launch at `first` and its rivals: the winner alone if the disk cache
// knows it, and else all that the device can run. It fails only if there is none.
tfcl_status tfcl_prepare_candidates(tfcl_executable *executable, const tfcl_kernel_source *sources,
                                    int first);

// Sets `winner` to the launch to use, after a race if there has been none.
tfcl_status tfcl_best_candidate(tfcl_executable *executable, int first,
                                const tfcl_bindings *bindings, tfcl_launch_timer *time_launch,
                                int *winner);
