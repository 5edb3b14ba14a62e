// complex.h: complex arithmetic on pairs of real tensors. A real number is a pair without an
// imaginary part, and costs no more than it does alone, so one formula serves both kinds.
#pragma once

#include "ir/control.h"
#include "ops/lib/arithmetic.h"

typedef struct {
  tfcl_value re, im;  // Of one type and shape. `im` is null for a real number.
} tfcl_complex;

static inline tfcl_complex tfcl_as_complex(tfcl_value x) { return (tfcl_complex){x, NULL}; }

// Applies `fn(b, part, ...)` to each part, which is right if it is linear: a view, a sum, a gather.
// It evaluates `z` more than once.
#define TFCL_MAP_PARTS(fn, b, z, ...) \
  ((tfcl_complex){fn(b, (z).re, __VA_ARGS__), (z).im ? fn(b, (z).im, __VA_ARGS__) : NULL})

// Broadcasts the parts against each other. `im` may be null.
tfcl_complex tfcl_make_complex(tfcl_builder *b, tfcl_value re, tfcl_value im);

// The imaginary part, which for a real number is zeros.
tfcl_value tfcl_imag(tfcl_builder *b, tfcl_complex z);

tfcl_complex tfcl_conj(tfcl_builder *b, tfcl_complex z);
tfcl_complex tfcl_complex_neg(tfcl_builder *b, tfcl_complex z);
tfcl_complex tfcl_times_i(tfcl_builder *b, tfcl_complex z);
tfcl_complex tfcl_complex_add(tfcl_builder *b, tfcl_complex x, tfcl_complex y);
tfcl_complex tfcl_complex_sub(tfcl_builder *b, tfcl_complex x, tfcl_complex y);
tfcl_complex tfcl_complex_mul(tfcl_builder *b, tfcl_complex x, tfcl_complex y);
tfcl_complex tfcl_complex_div(tfcl_builder *b, tfcl_complex x, tfcl_complex y);
tfcl_value tfcl_complex_eq(tfcl_builder *b, tfcl_complex x, tfcl_complex y);
tfcl_complex tfcl_complex_select(tfcl_builder *b, tfcl_value condition, tfcl_complex on_true,
                                 tfcl_complex on_false);

// A real scalar of the type of `like`.
static inline tfcl_complex tfcl_complex_number(tfcl_builder *b, tfcl_complex like, double value) {
  return tfcl_as_complex(tfcl_number(b, like.re, value));
}

// |z|, without overflow or underflow on the way; |z|^2; and the argument, in [-pi, pi].
tfcl_value tfcl_complex_abs(tfcl_builder *b, tfcl_complex z);
tfcl_value tfcl_abs_squared(tfcl_builder *b, tfcl_complex z);
tfcl_value tfcl_angle(tfcl_builder *b, tfcl_complex z);

// z / |z|, or 0.
tfcl_complex tfcl_complex_sign(tfcl_builder *b, tfcl_complex z);

// tfcl_contract(), as up to four real dots.
tfcl_complex tfcl_complex_contract(tfcl_builder *b, tfcl_complex lhs, tfcl_complex rhs, int batch,
                                   int k_axes);

// The conjugate transpose of each matrix.
tfcl_complex tfcl_adjoint(tfcl_builder *b, tfcl_complex z);

// tfcl_reduce() and tfcl_scan(). Complex numbers may be combined by ADD and MUL.
tfcl_complex tfcl_complex_reduce(tfcl_builder *b, tfcl_opcode combiner, tfcl_complex z,
                                 uint32_t axes);
tfcl_complex tfcl_complex_scan(tfcl_builder *b, tfcl_opcode combiner, tfcl_complex z, int64_t axis);

tfcl_complex tfcl_complex_update_slice(tfcl_builder *b, tfcl_complex x, tfcl_complex update,
                                       const tfcl_value *starts);

// A pair that a loop carries. If it starts real, it must stay so.
typedef struct {
  tfcl_complex current;
  int re, im;  // Indices of carried values. `im` is 0 for a real number.
} tfcl_carried_pair;

tfcl_carried_pair tfcl_carry_pair(tfcl_builder *b, tfcl_loop *loop, tfcl_complex initial);
void tfcl_set_next_pair(tfcl_builder *b, tfcl_loop *loop, tfcl_carried_pair pair,
                        tfcl_complex next);
tfcl_complex tfcl_final_pair(const tfcl_loop *loop, tfcl_carried_pair pair);

// complex_functions.c: tfcl_unary() and tfcl_binary() for pairs, with C's principal branches. A
// primitive that has no meaning for complex numbers is an error.
tfcl_complex tfcl_complex_unary(tfcl_builder *b, tfcl_opcode op, tfcl_complex z);
tfcl_complex tfcl_complex_binary(tfcl_builder *b, tfcl_opcode op, tfcl_complex x, tfcl_complex y);
tfcl_complex tfcl_complex_reciprocal(tfcl_builder *b, tfcl_complex z);
tfcl_complex tfcl_complex_sigmoid(tfcl_builder *b, tfcl_complex z);
