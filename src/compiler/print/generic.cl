// generic.cl: max, min and abs for users' source. OpenCL C's own take no mix of types, such as a
// float and 0.0, and its abs takes no float.
#ifndef TFCL_GENERIC
#define TFCL_GENERIC

// Operands of one type keep it, where C would widen them to int.
#define TFCL_TYPE(x, y) __typeof__(_Generic((0, (x)), __typeof__((0, (y))): (0, (x)), default: (x) + (y)))
#define TFCL_COMMON(x, y) (TFCL_TYPE(x, y))(x), (TFCL_TYPE(x, y))(y)
#define TFCL_CALL(function, ...) function(__VA_ARGS__)
#define tfcl_max(x, y) TFCL_CALL(max, TFCL_COMMON(x, y))
#define tfcl_min(x, y) TFCL_CALL(min, TFCL_COMMON(x, y))

// Every branch must compile, so each gets a stand-in for the other's types. Without float64,
// 0.0 is a float.
#define TFCL_IF_REAL(x, yes, no) \
  _Generic((x) + 0, float: yes, default: _Generic((x) + 0, __typeof__(0.0): yes, default: no))
#define tfcl_abs(x) TFCL_IF_REAL(x, fabs(TFCL_IF_REAL(x, (x), 0.0f)), abs(TFCL_IF_REAL(x, 0, (x))))

#endif
