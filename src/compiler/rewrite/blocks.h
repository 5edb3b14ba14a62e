// blocks.h: fits block kernels to the device.
#pragma once

#include "compiler/kernel/kernel.h"
#include "compiler/nest/unit.h"
#include "ir/builder.h"

// Puts a configuration's program in the form that the schedules take. Returns why it does not fit
// the unit's device, or null.
const char *tfcl_fit_program(const tfcl_unit *unit, tfcl_configuration *c);

// A copy of a kernel with only the configurations that fit. That there is none is an error, and so
// is an operand that is too large for int32 positions.
const tfcl_custom *tfcl_fit_kernel(tfcl_builder *b, const tfcl_custom *all, const tfcl_unit *unit);

// Builds such a program in `k`, which has its operands. Returns likewise.
const char *tfcl_schedule_block(tfcl_kernel_builder *k, const tfcl_configuration *c);
