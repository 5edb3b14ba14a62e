// platform.h: chooses the system's types and constants. Only linux/ and windows/ know the system;
// system.h and threads.h declare what each of them implements.
#pragma once

#ifdef _WIN32
#include "base/windows/platform.h"
#else
#include "base/linux/platform.h"
#endif
