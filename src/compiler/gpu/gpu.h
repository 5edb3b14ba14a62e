// gpu.h: the gpu schedule, for any loop nest.
#pragma once

#include "compiler/codegen/emit.h"

void tfcl_schedule_gpu(tfcl_emitter *e);
