// device.h: the stream executor and the profiler.
#pragma once

#include "plugin/api/devices.h"

void tfcl_fill_platform(SP_PlatformFns *functions);
void tfcl_fill_profiler(TP_ProfilerFns *functions);
