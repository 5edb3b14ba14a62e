// math.cl: branch-free float32 functions for one vector width, since CPU drivers may compute their
// built-ins lane by lane. The polynomials are minimax fits on the stated intervals.
#ifndef TFCL_MATH$N
#define TFCL_MATH$N

static inline float$N tfcl_horner$N(float$N x, float$N prev, float coefficient) {
  return fma(prev, x, (float$N)(coefficient));
}

// 1.5 * 2^23 + 127. Adding it rounds to an integer, left in the low bits as a biased exponent.
#define TFCL_SHIFT 12583039.0f

// e^r - 1 for |r| <= ln 2 / 2. Estrin's scheme shortens the chain of dependent instructions.
static inline float$N tfcl_reduced_expm1$N(float$N r) {
  const float$N z = r * r, low = tfcl_horner$N(r, 0.166665211f, 0.49999994f);
  const float$N high = fma(z, (float$N)(0.00138146104f), tfcl_horner$N(r, 0.00836871006f, 0.041668389f));
  return fma(z, fma(z, high, low), r);
}

// x = n ln 2 + r. 2^n is applied in two halves, so that overflow and underflow come out right.
static inline float$N tfcl_exp$N(float$N x) {
  x = x < -104.0f ? (float$N)(-104.0f) : x;
  x = x > 89.0f ? (float$N)(89.0f) : x;
  const float$N shifted = tfcl_horner$N(x, 1.44269504f, TFCL_SHIFT), n = shifted - TFCL_SHIFT;
  const float$N r = fma(n, (float$N)(1.90465421e-9f), fma(n, (float$N)(-0.693147182f), x));
  const uint$N both = as_uint$N(shifted) + 127, part = both >> 1;
  const float$N first = as_float$N(part << 23);
  return fma(tfcl_reduced_expm1$N(r), first, first) * as_float$N((both - part) << 23);
}

// x = 2^n m with m within a factor of sqrt 2 of 1, and ln m = 2 atanh((m - 1) / (m + 1)).
// Subnormal numbers count as zero, as they do on TensorFlow's CPU device.
static inline float$N tfcl_log$N(float$N x) {
  const int$N bits = as_int$N(x) & 0x7FFFFFFF, power = (bits - 0x3F3504F3) >> 23;
  const float$N f = as_float$N(bits - (power << 23)) - 1.0f, s = f / (f + 2.0f), z = s * s;
  const float$N p = tfcl_horner$N(z, tfcl_horner$N(z, 0.298721582f, 0.399775267f), 0.666667759f);
  const float$N n = convert_float$N(power);
  float$N y = fma(n, (float$N)(0.693147182f), fma(s, fma(z, p, -f), f));
  y = x < INFINITY ? y : x;
  return bits < 0x00800000 ? (float$N)(-INFINITY) : x < 0.0f ? (float$N)(NAN) : y;
}

static inline float$N tfcl_tanh$N(float$N x) {
  const float$N z = x * x;
  float$N p = tfcl_horner$N(z, tfcl_horner$N(z, -0.00571703678f, 0.0206505787f), -0.0537434965f);
  p = tfcl_horner$N(z, tfcl_horner$N(z, p, 0.133314908f), -0.333332837f);
  const float$N large = 1.0f - 2.0f / (tfcl_exp$N(2.0f * fabs(x)) + 1.0f);
  return copysign(fabs(x) < 0.625f ? fma(x * z, p, x) : large, x);
}

// erfc a = t P(t) exp(-a^2) with t = 2 / (2 + a), for a from 0 to where the power of two is 0. P is
// taken in two halves. The first part of ln 2 is so short that n times it is exact, so a^2 is never
// rounded.
static inline float$N tfcl_erfc$N(float$N x) {
  const float$N a = fabs(x) > 9.38f ? (float$N)(9.38f) : fabs(x), t = 2.0f / (2.0f + a);
  const float$N shifted = tfcl_horner$N(a * -1.44269504f, a, TFCL_SHIFT), n = shifted - TFCL_SHIFT;
  const float$N r = fma(n, (float$N)(-1.42860677e-6f), fma(-a, a, n * -0.693145752f));
  float$N low = tfcl_horner$N(t, tfcl_horner$N(t, -0.0963500142f, 0.224893704f), 0.238776088f);
  low = tfcl_horner$N(t, tfcl_horner$N(t, low, 0.282842249f), 0.282065213f);
  float$N high = tfcl_horner$N(t, tfcl_horner$N(t, 0.0119822482f, -0.121651955f), 0.425254375f);
  high = tfcl_horner$N(t, tfcl_horner$N(t, high, -0.665266693f), 0.417454809f);
  const float$N square = t * t, factor = fma(tfcl_reduced_expm1$N(r), t, t) * as_float$N(as_uint$N(shifted) << 23);
  const float$N y = fma(square * square * t, high, low) * factor;
  return x < 0.0f ? 2.0f - y : y;
}

static inline float$N tfcl_erf$N(float$N x) {
  const float$N z = x * x;
  float$N p = tfcl_horner$N(z, tfcl_horner$N(z, 7.85385782e-05f, -0.000801019254f), 0.00518832775f);
  p = tfcl_horner$N(z, tfcl_horner$N(z, p, -0.026853811f), 0.112835854f);
  p = tfcl_horner$N(z, tfcl_horner$N(z, p, -0.37612626f), 1.12837911f);
  return z < 1.0f ? x * p : copysign(1.0f - tfcl_erfc$N(fabs(x)), x);
}

#endif
