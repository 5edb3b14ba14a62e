// notation.h: shorthand for building the kernel `k`. An index may be a tfcl_expr or a C integer.
// The body of a FOR or an IF runs once in the compiler, to build the body in the kernel.
#pragma once

#include "compiler/kernel/kernel.h"

static inline tfcl_expr tfcl_k_itself(tfcl_kernel_builder *k, tfcl_expr x) {
  (void)k;
  return x;
}

#define INT(x) _Generic((x), tfcl_expr : tfcl_k_itself, default : tfcl_k_int)(k, x)
#define SIZE(size) tfcl_k_size(k, size)
#define LET(name, x) tfcl_expr name = tfcl_k_named(x, #name)

#define ADD(x, y) tfcl_k_add(k, INT(x), INT(y), 1)
#define SUB(x, y) tfcl_k_add(k, INT(x), INT(y), -1)
#define MUL(x, y) tfcl_k_mul(k, INT(x), INT(y))
#define DIV(x, y) tfcl_k_div(k, INT(x), INT(y))
#define MOD(x, y) tfcl_k_mod(k, INT(x), INT(y))
#define LESS(x, y) tfcl_k_less(k, INT(x), INT(y))
#define INDEX(major, stride, minor) tfcl_k_add(k, MUL(major, stride), INT(minor), 1)

// Elementwise primitives, on any type.
#define OP(op, x, y) tfcl_k_binary(k, TFCL_##op, INT(x), INT(y))
#define MIN(x, y) OP(MIN, x, y)
#define MAX(x, y) OP(MAX, x, y)
#define AND(x, y) tfcl_k_and(k, x, y)
#define NOT(x) tfcl_k_apply(k, TFCL_NOT, TFCL_BOOL, (tfcl_expr[3]){x})
#define SELECT(condition, x, y) tfcl_k_select(k, condition, INT(x), INT(y))
#define CONVERT(x, dtype) tfcl_k_convert(k, x, dtype)

#define OPERAND(index) (k->operands.at[index])
#define OFFSET(pointer, index) tfcl_k_offset(k, pointer, INT(index))
#define LOAD(pointer, index, width) tfcl_k_load(k, pointer, INT(index), width, NULL)
#define STORE(pointer, index, value) tfcl_k_store(k, pointer, INT(index), value)
#define BARRIER() tfcl_k_barrier(k, TFCL_LOCAL)

#define VARIABLE(name, initial) tfcl_expr name = tfcl_k_variable(k, #name, INT(initial))
#define GET(variable) tfcl_k_get(k, variable)
#define SET(variable, value) tfcl_k_set(k, variable, INT(value))

#define FOR_UNROLLED(counter, from, to, step, unroll)                                      \
  for (tfcl_expr counter = tfcl_k_for(k, #counter, INT(from), INT(to), INT(step), unroll); \
       counter; counter = tfcl_k_end(k))
#define FOR(counter, from, to, step) FOR_UNROLLED (counter, from, to, step, TFCL_ANY_UNROLL)
#define BREAK_IF(condition) tfcl_k_break_if(k, condition)
#define FOR_EACH(index, count, per_task) \
  for (tfcl_expr index = tfcl_k_for_each(k, count, per_task); index; index = tfcl_k_end(k))

#define IF(condition) TFCL_IF(TFCL_UNIQUE_NAME(__COUNTER__), condition)
#define TFCL_IF(name, condition) \
  for (tfcl_expr name = tfcl_k_if(k, condition); name; name = tfcl_k_end(k))
#define TFCL_UNIQUE_NAME(number) TFCL_PASTE(taken_, number)
#define TFCL_PASTE(a, b) a##b

// The end of a block of at most `length` from `from`, within `limit`. It cannot overflow.
static inline tfcl_expr tfcl_k_block_end(tfcl_kernel_builder *k, tfcl_expr from, tfcl_expr length,
                                         tfcl_expr limit) {
  return ADD(from, MIN(length, SUB(limit, from)));
}
#define END(from, length, limit) tfcl_k_block_end(k, INT(from), INT(length), INT(limit))
