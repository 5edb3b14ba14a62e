// builtins.cl: declares the built-in functions that generated kernels call, in place of
// <opencl-c.h>. Each has all its overloads for the types in use, so none resolves to another.
#define OVERLOADED __attribute__((overloadable))
#define PURE __attribute__((overloadable, const))

// Each calls D(f, scalar type, width).
#define VECTORS(D, f, S) D(f, S, 2) D(f, S, 4) D(f, S, 8) D(f, S, 16)
#define WIDTHS(D, f, S) D(f, S, ) VECTORS(D, f, S)

// Each calls W(D, f, scalar type).
#ifdef HAS_FLOAT64
#define FLOATS(W, D, f) W(D, f, float) W(D, f, double)
#else
#define FLOATS(W, D, f) W(D, f, float)
#endif
#define SIGNED(W, D, f) W(D, f, char) W(D, f, short) W(D, f, int) W(D, f, long)
#define INTEGERS(W, D, f) SIGNED(W, D, f) W(D, f, uchar) W(D, f, ushort) W(D, f, uint) W(D, f, ulong)
#define NUMBERS(W, D, f) FLOATS(W, D, f) INTEGERS(W, D, f)

#define UNARY(f, S, N) S##N PURE f(S##N);
#define BINARY(f, S, N) S##N PURE f(S##N, S##N);
#define WITH_SCALAR(f, S, N) S##N PURE f(S##N, S);
#define TERNARY(f, S, N) S##N PURE f(S##N, S##N, S##N);
#define TEST(f, S, N) int PURE f(S##N);
#define CONVERSION(R, S, N) R##N PURE convert_##R##N(S##N);
#define SATURATING(R, S, N) R##N PURE convert_##R##N##_sat(S##N);
#define HALVES(f, S, N) \
  S##N OVERLOADED vload_half##N(size_t, const __private half *); \
  void OVERLOADED vstore_half##N##_rte(S##N, size_t, __private half *);

#define MATH(f) FLOATS(WIDTHS, UNARY, f)
MATH(fabs) MATH(floor) MATH(ceil) MATH(rint) MATH(sqrt) MATH(exp)
MATH(expm1) MATH(log) MATH(log1p) MATH(erf) MATH(erfc) MATH(lgamma)
MATH(sin) MATH(cos) MATH(tan) MATH(asin) MATH(acos) MATH(atan)
MATH(sinh) MATH(cosh) MATH(tanh) MATH(asinh) MATH(acosh) MATH(atanh)
FLOATS(WIDTHS, BINARY, atan2) FLOATS(WIDTHS, BINARY, pow)
FLOATS(WIDTHS, BINARY, fmod) FLOATS(WIDTHS, BINARY, copysign)
FLOATS(WIDTHS, TERNARY, fma) FLOATS(WIDTHS, TERNARY, mad)
NUMBERS(WIDTHS, BINARY, min) NUMBERS(VECTORS, WITH_SCALAR, min)
NUMBERS(WIDTHS, BINARY, max) NUMBERS(VECTORS, WITH_SCALAR, max)
INTEGERS(WIDTHS, UNARY, popcount) INTEGERS(WIDTHS, BINARY, mul_hi)
SIGNED(WIDTHS, TEST, any) SIGNED(WIDTHS, TEST, all)
WIDTHS(HALVES, , float)

#define CONVERT(R) NUMBERS(WIDTHS, CONVERSION, R)
#define TRUNCATE(R) CONVERT(R) FLOATS(WIDTHS, SATURATING, R)
TRUNCATE(char) TRUNCATE(short) TRUNCATE(int) TRUNCATE(long)
TRUNCATE(uchar) TRUNCATE(ushort) TRUNCATE(uint) TRUNCATE(ulong)
CONVERT(float)
#ifdef HAS_FLOAT64
CONVERT(double)
#endif

size_t PURE get_global_id(uint);
size_t PURE get_global_size(uint);
size_t PURE get_group_id(uint);
size_t PURE get_local_id(uint);
size_t PURE get_num_groups(uint);
void OVERLOADED __attribute__((convergent)) barrier(cl_mem_fence_flags);
void OVERLOADED mem_fence(cl_mem_fence_flags);
uint OVERLOADED atomic_inc(volatile __global uint *);
uint OVERLOADED atomic_xchg(volatile __global uint *, uint);
uint OVERLOADED atomic_cmpxchg(volatile __global uint *, uint, uint);
