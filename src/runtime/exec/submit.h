// submit.h: runs an executable now, or once its kernels and the work before it are ready.
#pragma once

#include "runtime/exec/executable.h"

// tfcl_run() for any executable, also an unbuilt one. Thread-safe.
tfcl_status tfcl_submit(tfcl_executable *executable, const tfcl_bindings *bindings);
