// background.h: builds eager ops' kernels while the program goes on. Thread-safe.
//
// A driver spends as long on a program as on a few kernels, and a model's first eager ops need
// dozens. So their runs are deferred, and one thread builds together all that are missing by then.
#pragma once

#include "runtime/exec/executable.h"

// Off at first. The host program must turn it off again before it exits, which cancels the builds.
void tfcl_allow_background_builds(bool allowed);
bool tfcl_builds_in_background(void);

// For an executable from tfcl_make_unbuilt_executable().
void tfcl_build_in_background(tfcl_executable *executable);

// Waits until its kernels are ready, or it has a `fault`. Fails only if the user interrupts.
tfcl_status tfcl_await_kernels(tfcl_executable *executable);
