// assertions.h: conditions on a tensor's elements, such as that its indices are in range.
//
// Waiting for the answer would stall the host. So a formula gives a harmless result for bad
// elements, and asserts that there are none. Each assertion computes a *failure*, an int64 scalar:
// 0 if it holds, and else its id together with one of the bad values.
#pragma once

#include "ir/builder.h"

// Asserts that `holds` is true everywhere. `witness` is an integer tensor that broadcasts to it,
// and "{}" in the message stands for its value at a place where the assertion fails. A message
// without that needs no witness.
void tfcl_assert(tfcl_builder *b, tfcl_value holds, tfcl_value witness, tfcl_code code,
                 const char *format, ...) TFCL_PRINTF(5, 6);

// How a graph reports its first failure. Either is -1 if it has no assertions of that kind.
typedef struct {
  int host_result;   // For assertions on a few host values, which the interpreter checks.
  int device_param;  // For the others: a flag that the graph overwrites unless it is set already.
  tfcl_assertions all;
} tfcl_assertion_outputs;

// Adds the results and the parameter for the builder's assertions, after all others.
tfcl_assertion_outputs tfcl_add_assertion_outputs(tfcl_builder *b);

// Copies those that `kept` lacks into the arena, as far as tfcl_failure_status() needs them.
void tfcl_keep_assertions(tfcl_arena *arena, tfcl_assertions *kept, const tfcl_assertions *added);

// The error for a failure that is not 0, of one of these assertions.
tfcl_status tfcl_failure_status(const tfcl_assertions *assertions, int64_t failure);
