// half.cl: conversions between float32 and the bits of float16 and bfloat16, for one vector width.
// They round to nearest, ties to even. None of this needs cl_khr_fp16.
#ifndef TFCL_HALF$N
#define TFCL_HALF$N

static inline float$N tfcl_from_float16_$N(ushort$N bits) {
  return vload_half$N(0, (const __private half *)&bits);
}

static inline ushort$N tfcl_to_float16_$N(float$N x) {
  ushort$N bits;
  vstore_half$N_rte(x, 0, (__private half *)&bits);
  return bits;
}

static inline float$N tfcl_from_bfloat16_$N(ushort$N bits) {
  return as_float$N(convert_uint$N(bits) << 16);
}

static inline ushort$N tfcl_to_bfloat16_$N(float$N x) {
  const uint$N bits = as_uint$N(x), rounded = bits + 0x7FFFU + (bits >> 16 & 1U);
  return convert_ushort$N((x != x ? bits | 0x400000U : rounded) >> 16);
}

#endif
