// division.cl: float32 division and sqrt for one vector width, for drivers whose own may be off by
// a few ulps. One Newton step makes every representable result exact, so that rounding it down or
// comparing it gives the same answer as on the CPU.
#ifndef TFCL_DIVISION$N
#define TFCL_DIVISION$N

// c - a b, for a product close to c. a and b are split into 12-bit parts, whose products are exact.
// That needs no fma(), which such drivers may emulate in software.
static inline float$N tfcl_residual$N(float$N c, float$N a, float$N b) {
  const float$N a_high = as_float$N(as_uint$N(a) & 0xFFFFF000U), a_low = a - a_high;
  const float$N b_high = as_float$N(as_uint$N(b) & 0xFFFFF000U), b_low = b - b_high;
  return c - a_high * b_high - a_high * b_low - a_low * b_high - a_low * b_low;
}

// Applies a Newton step, except below 2^-90, where those products would be flushed to zero.
static inline float$N tfcl_refine$N(float$N guess, float$N step, float$N operand) {
  return isnormal(step) & (fabs(operand) > 0x1p-90f) & (fabs(guess) > 0x1p-90f) ? guess + step : guess;
}

static inline float$N tfcl_divide$N(float$N x, float$N y) {
  const float$N q = x / y;
  return tfcl_refine$N(q, tfcl_residual$N(x, q, y) / y, fmin(fabs(x), fabs(y)));
}

static inline float$N tfcl_sqrt$N(float$N x) {
  const float$N s = sqrt(x);
  return tfcl_refine$N(s, tfcl_residual$N(x, s, s) / (2.0f * s), x);
}

#endif
