// assertions.h: run-time checks on a tensor's elements, such as that indices are in range.
//
// Waiting for a check would stall the host, so a formula gives a safe result for bad elements and
// asserts that there are none. Each assertion computes a *failure code*, an int64 scalar: 0 if it
// holds, and otherwise the assertion's id together with one of the bad values.
#pragma once

#include "ir/builder.h"

// Asserts that `holds` is true everywhere. "{}" in the message is replaced by the value of
// `witness`, an integer tensor that broadcasts to `holds`, at one failing element. `witness` may be
// null if the message has no "{}".
void tfcl_assert(tfcl_builder *b, tfcl_value holds, tfcl_value witness, tfcl_code code,
                 const char *format, ...) TFCL_PRINTF(5, 6);

// Where a graph reports its first failure code. An index is -1 if no assertion uses it.
typedef struct {
  int host_result;   // For assertions on a few host values, which the interpreter checks.
  int device_param;  // For the rest: a device flag that the graph sets unless it is already set.
  tfcl_assertions all;
} tfcl_assertion_outputs;

// Adds the results and the parameter for the builder's assertions, after all others.
tfcl_assertion_outputs tfcl_add_assertion_outputs(tfcl_builder *b);

// Appends to `to` each assertion of `from` that it lacks, with what tfcl_failure_status() needs.
void tfcl_keep_assertions(tfcl_arena *arena, tfcl_assertions *to, const tfcl_assertions *from);

// Decodes a non-zero failure code of one of `assertions`.
tfcl_status tfcl_failure_status(const tfcl_assertions *assertions, int64_t failure);
