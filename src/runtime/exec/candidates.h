// candidates.h: chooses among a custom kernel's candidate configurations, by timing them on the
// operands of the first run. Thread-safe.
#pragma once

#include "runtime/exec/executable.h"

// Loads or builds the kernels for the launch at `first` and its alternatives: only the best if the
// disk cache knows it, and otherwise all that the device can run. Fails only if there is none.
tfcl_status tfcl_prepare_candidates(tfcl_executable *executable, const tfcl_kernel_source *sources,
                                    int first);

// Sets `best` to the index of the launch to use. Times the candidates if that is not known yet.
tfcl_status tfcl_best_candidate(tfcl_executable *executable, int first,
                                const tfcl_bindings *bindings, tfcl_launch_timer *time_launch,
                                int *best);
