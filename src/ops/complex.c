// complex.c: the ops that make complex numbers and take them apart.
#include "ops/lib/formula.h"

static tfcl_value from_parts(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_complex_output(args, 0, tfcl_make_complex(b, args->in[0], args->in[1]));
}

static tfcl_value conjugate(tfcl_builder *b, const tfcl_args *args) {
  return tfcl_complex_output(args, 0, tfcl_conj(b, tfcl_complex_input(args, 0)));
}

enum { REAL, IMAG, ABS, ANGLE };

static tfcl_value to_real(tfcl_builder *b, const tfcl_args *args) {
  tfcl_complex z = tfcl_complex_input(args, 0);
  switch (args->def->variant) {
    case REAL: return z.re;
    case IMAG: return tfcl_imag(b, z);
    case ABS: return tfcl_complex_abs(b, z);
    default: return tfcl_angle(b, z);
  }
}

const tfcl_op_def tfcl_complex_ops[] = {
    {"Complex", from_parts, TFCL_COMPLEX},
    {"Conj", conjugate, TFCL_COMPLEX},
    {"Real", to_real, TFCL_INEXACT, REAL},
    {"Imag", to_real, TFCL_INEXACT, IMAG},
    {"ComplexAbs", to_real, TFCL_INEXACT, ABS},
    {"Angle", to_real, TFCL_INEXACT, ANGLE},
    {0},
};
