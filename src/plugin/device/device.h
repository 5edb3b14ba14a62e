// device.h: fills in the function tables of the StreamExecutor and profiler C APIs.
#pragma once

#include "plugin/api/devices.h"

void tfcl_init_platform_fns(SP_PlatformFns *functions);
void tfcl_init_profiler_fns(TP_ProfilerFns *functions);
