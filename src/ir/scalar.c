// scalar.c: elementwise arithmetic in the widest type, rounded or wrapped afterwards.
#include "ir/scalar.h"

#include <math.h>

#include "base/system.h"

static tfcl_scalar real(double value) { return (tfcl_scalar){.f = value}; }
static tfcl_scalar integer(uint64_t value) { return (tfcl_scalar){.i = (int64_t)value}; }

static tfcl_scalar bitcast(tfcl_dtype source, tfcl_dtype result, tfcl_scalar value) {
  uint64_t bits = 0;
  tfcl_store_scalar(source, &bits, 0, value);
  return tfcl_load_scalar(result, &bits, 0);
}

static tfcl_scalar round_to(tfcl_dtype dtype, tfcl_scalar value) {
  return dtype == TFCL_BOOL ? integer(value.i & 1) : bitcast(dtype, dtype, value);
}

static tfcl_scalar type_limit(tfcl_dtype dtype, bool largest) {
  if (tfcl_dtype_in(dtype, TFCL_FLOATS)) return real(largest ? INFINITY : -INFINITY);
  uint64_t top = UINT64_MAX >> (64 - 8 * tfcl_dtype_size(dtype));
  if (tfcl_dtype_in(dtype, TFCL_SIGNED)) return integer(largest ? top / 2 : ~(top / 2));
  return round_to(dtype, integer(largest ? top : 0));
}

static tfcl_scalar real_to_integer(tfcl_dtype result, double x) {
  bool is_signed = tfcl_dtype_in(result, TFCL_SIGNED);
  double limit = ldexp(1, 8 * tfcl_dtype_size(result) - is_signed);
  if (isnan(x)) return integer(0);
  if (x >= limit || x <= (is_signed ? -limit : 0)) return type_limit(result, x > 0);
  return integer(is_signed ? (uint64_t)(int64_t)x : (uint64_t)x);
}

static tfcl_scalar convert(tfcl_dtype source, tfcl_dtype result, tfcl_scalar x) {
  bool from_real = tfcl_dtype_in(source, TFCL_FLOATS);
  if (result == TFCL_BOOL) return integer(from_real ? x.f != 0 : x.i != 0);
  if (from_real) return tfcl_dtype_in(result, TFCL_FLOATS) ? x : real_to_integer(result, x.f);
  if (!tfcl_dtype_in(result, TFCL_FLOATS)) return x;
  if (result == TFCL_F64) return real(source == TFCL_U64 ? (double)(uint64_t)x.i : (double)x.i);
  return real(source == TFCL_U64 ? (float)(uint64_t)x.i : (float)x.i);
}

static tfcl_scalar apply_real(tfcl_opcode op, double a, double b) {
  static double (*const functions[TFCL_OPCODE_COUNT])(double) = {
      [TFCL_ABS] = fabs,    [TFCL_FLOOR] = floor, [TFCL_CEIL] = ceil,   [TFCL_RINT] = rint,
      [TFCL_SQRT] = sqrt,   [TFCL_EXP] = exp,     [TFCL_EXPM1] = expm1, [TFCL_LOG] = log,
      [TFCL_TANH] = tanh,   [TFCL_LOG1P] = log1p, [TFCL_ERF] = erf,     [TFCL_ERFC] = erfc,
      [TFCL_SIN] = sin,     [TFCL_COS] = cos,     [TFCL_TAN] = tan,     [TFCL_ASIN] = asin,
      [TFCL_ACOS] = acos,   [TFCL_ATAN] = atan,   [TFCL_SINH] = sinh,   [TFCL_COSH] = cosh,
      [TFCL_ASINH] = asinh, [TFCL_ACOSH] = acosh, [TFCL_ATANH] = atanh,
  };
  switch (op) {
    case TFCL_NEG: return real(-a);
    case TFCL_LGAMMA: return real(tfcl_lgamma(a));
    case TFCL_ATAN2: return real(atan2(a, b));
    case TFCL_ADD: return real(a + b);
    case TFCL_SUB: return real(a - b);
    case TFCL_MUL: return real(a * b);
    case TFCL_DIV: return real(a / b);
    case TFCL_REM: return real(fmod(a, b));
    case TFCL_POW: return real(pow(a, b));
    case TFCL_MAX: return real(a < b || isnan(b) ? b : a);
    case TFCL_MIN: return real(b < a || isnan(b) ? b : a);
    case TFCL_EQ: return integer(a == b);
    case TFCL_NE: return integer(a != b);
    case TFCL_LT: return integer(a < b);
    case TFCL_LE: return integer(a <= b);
    default: return real(functions[op](a));
  }
}

// 128 bits hold every signed and unsigned value, and the one quotient that overflows.
static __int128 apply_integer(tfcl_opcode op, int bits, __int128 a, __int128 b) {
  switch (op) {
    case TFCL_NEG: return -a;
    case TFCL_ABS: return a < 0 ? -a : a;
    case TFCL_NOT: return ~a;
    case TFCL_POPCOUNT: return __builtin_popcountll((uint64_t)a << (64 - bits));
    case TFCL_ADD: return a + b;
    case TFCL_SUB: return a - b;
    case TFCL_MUL: return (uint64_t)((uint64_t)a * (uint64_t)b);
    case TFCL_DIV: return b ? a / b : 0;
    case TFCL_REM: return b ? a % b : a;
    case TFCL_MAX: return a < b ? b : a;
    case TFCL_MIN: return b < a ? b : a;
    case TFCL_AND: return a & b;
    case TFCL_OR: return a | b;
    case TFCL_XOR: return a ^ b;
    case TFCL_SHL: return (uint64_t)a << (b & (bits - 1));
    case TFCL_SHR: return a >> (b & (bits - 1));
    case TFCL_EQ: return a == b;
    case TFCL_NE: return a != b;
    case TFCL_LT: return a < b;
    default: return a <= b;
  }
}

static __int128 widen(tfcl_dtype dtype, tfcl_scalar x) {
  return dtype == TFCL_U64 ? (__int128)(uint64_t)x.i : x.i;
}

tfcl_scalar tfcl_apply_scalar(tfcl_opcode op, tfcl_dtype source, tfcl_dtype result,
                              const tfcl_scalar *in) {
  if (op == TFCL_SELECT) return in[0].i ? in[1] : in[2];
  if (op == TFCL_REPLACE) return in[1];
  if (op == TFCL_BITCAST) return bitcast(source, result, in[0]);
  if (op == TFCL_CONVERT) return round_to(result, convert(source, result, in[0]));
  tfcl_scalar a = in[0], b = in[tfcl_primitives[op].operands - 1];
  if (tfcl_dtype_in(source, TFCL_FLOATS)) return round_to(result, apply_real(op, a.f, b.f));
  int bits = 8 * tfcl_dtype_size(source);
  return round_to(result, integer(apply_integer(op, bits, widen(source, a), widen(source, b))));
}

tfcl_scalar tfcl_scalar_of(tfcl_dtype dtype, double value) {
  return round_to(dtype, convert(TFCL_F64, dtype, real(value)));
}

tfcl_scalar tfcl_identity(tfcl_opcode combiner, tfcl_dtype dtype) {
  if (combiner == TFCL_MAX || combiner == TFCL_MIN) return type_limit(dtype, combiner == TFCL_MIN);
  if (combiner == TFCL_AND) return round_to(dtype, integer(UINT64_MAX));
  return tfcl_scalar_of(dtype, combiner == TFCL_MUL);
}
