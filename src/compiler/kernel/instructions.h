// instructions.h: the vendors' instructions that portable OpenCL C cannot reach: shuffles within a
// subgroup, matrix units and packed FMAs. Each is a row of a table.
#pragma once

#include "compiler/kernel/layout.h"

// How the printer defines an instruction as a function. It puts `declarations` before that, and
// `attribute` on each kernel that calls it.
typedef struct {
  const char *name, *body, *declarations, *attribute;
} tfcl_intrinsic;

// The function is `int name(int x, int distance)`.
typedef struct {
  uint32_t architectures;
  tfcl_intrinsic intrinsic;
} tfcl_shuffle_row;

// The target's shuffle, if it may use one; or null.
const tfcl_shuffle_row *tfcl_shuffle_of(const tfcl_target *target);

// A subgroup adds the product of A [m, k] and B [k, n] to float32 sums C [m, n]. The function is
// `C name(A a, B b, C c)`, on vectors of each work-item's registers. In the layouts of A and B,
// axis 0 is m or n and axis 1 is k.
typedef struct {
  uint32_t architectures;
  tfcl_vendor_path path;
  int sizes[3];                   // m, n and k.
  const tfcl_layout *layouts[3];  // Of A, B and C.
  tfcl_intrinsic intrinsic;
} tfcl_matrix_unit;

extern const tfcl_matrix_unit tfcl_matrix_units[];  // Ends with a row of zeros.

// The unit that the target may use for operands of this type, or null.
const tfcl_matrix_unit *tfcl_matrix_unit_of(const tfcl_target *target, tfcl_dtype dtype);

// Adds to each lane of `c` the products of the values that are packed in that lane of `a` and `b`.
// The function is `C name(C a, C b, C c)`, on float32 bits: see `packed` in tfcl_reduction_attrs.
typedef struct {
  uint32_t architectures;
  tfcl_vendor_path path;
  int lanes;
  bool unsigned_rhs;  // The bytes of `b` are unsigned. All others are signed.
  tfcl_intrinsic intrinsic;
} tfcl_packed_fma;

// The one that the target may use for this many values in a lane, or null.
const tfcl_packed_fma *tfcl_packed_fma_of(const tfcl_target *target, int64_t packed);

// An FMA of the scalar `a` and the vectors `b` and `c`, which is a packed one unless `packed` is 0.
tfcl_expr tfcl_k_packed_fma(tfcl_kernel_builder *k, int64_t packed, tfcl_expr a, tfcl_expr b,
                            tfcl_expr c);

// Whether the target has such an instruction, and may use it.
bool tfcl_has_path(const tfcl_target *target, tfcl_vendor_path path);

static inline int tfcl_subgroup_size(const tfcl_matrix_unit *unit) {
  return tfcl_digit_range(unit->layouts[2]->items);
}
