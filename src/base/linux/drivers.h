// drivers.h: the search behind the advice on device nodes.
#pragma once

#include "base/system.h"

// Finds a file that matches the glob `pattern`, and that this user may not read and write.
bool tfcl_find_inaccessible(const char *pattern, char path[TFCL_MAX_PATH]);
