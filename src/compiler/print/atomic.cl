// atomic.cl: atomic float addition in plain OpenCL C 1.2, by compare-and-swap. Comparing bits, and
// not values, lets the loop end on NaN too.
#define TFCL_ATOMIC_ADD(space, type, bits, exchange)                                     \
  TFCL_OVERLOADED void tfcl_atomic_add(space type *where, type term) {                   \
    volatile space bits *word = (volatile space bits *)where;                            \
    for (bits seen = *word, expected = ~seen; seen != expected;) {                       \
      expected = seen;                                                                   \
      seen = exchange(word, expected, as_##bits(as_##type(expected) + term));            \
    }                                                                                    \
  }

#ifdef __clang__
#define TFCL_OVERLOADED __attribute__((overloadable)) static inline
TFCL_ATOMIC_ADD(__local, float, uint, atomic_cmpxchg)
#if defined(cl_khr_fp64) && defined(cl_khr_int64_base_atomics)
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
TFCL_ATOMIC_ADD(__global, double, ulong, atom_cmpxchg)
TFCL_ATOMIC_ADD(__local, double, ulong, atom_cmpxchg)
#endif
#else
#define TFCL_OVERLOADED static inline
#endif
TFCL_ATOMIC_ADD(__global, float, uint, atomic_cmpxchg)
