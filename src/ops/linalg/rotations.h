// rotations.h: plane rotations that diagonalize the small matrices of a tile.
#pragma once

#include "ops/linalg/stacks.h"

// Stacks of square matrices that stand for U A V^H, with unitary U and V. A factor that is not
// wanted has null parts. If A is Hermitian then U is V, and is left out.
typedef struct {
  tfcl_complex a, u, v;
  bool hermitian;
} tfcl_factored;

// A tfcl_factored that a loop carries.
typedef struct {
  tfcl_factored current;
  tfcl_carried_pair a, u, v;
} tfcl_carried_factored;

tfcl_carried_factored tfcl_carry_factored(tfcl_builder *b, tfcl_loop *loop, tfcl_factored initial);
void tfcl_set_next_factored(tfcl_builder *b, tfcl_loop *loop, const tfcl_carried_factored *carried,
                            tfcl_factored next);
tfcl_factored tfcl_final_factored(const tfcl_loop *loop, const tfcl_carried_factored *carried);

// I - z, which also undoes itself. A null factor stays null.
tfcl_complex tfcl_complement(tfcl_builder *b, tfcl_complex z);

// Whether each element is off the diagonal, and too large to neglect. A matrix's largest elements
// must not be far from 1.
tfcl_value tfcl_needs_rotation(tfcl_builder *b, tfcl_complex a);

// In a tile program: a *sweep*, which clears each element off the diagonal once, unless all are
// negligible already. Only the first `size` rows and columns take part, an int32 scalar.
//
// The factors are given and returned as their *complements*, I - U and I - V. An element near 1
// would lose its small changes, which all have one sign, and the factor would drift from unitary.
tfcl_factored tfcl_sweep_tile(tfcl_builder *b, tfcl_factored s, tfcl_value size);
