// hiding.c: TensorFlow's converters open sessions of their own, read those sessions' variables as
// host memory, and keep what the optimizers give them. Python hides tfcl from a thread while it
// runs one.
#include "plugin/plugin.h"

static _Thread_local int depth;

bool tfcl_is_hidden(void) { return depth > 0; }

// Calls nest.
TFCL_EXPORT void tfcl_python_hide(bool hidden) { depth += hidden ? 1 : -1; }
