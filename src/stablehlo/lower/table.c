// table.c: joins the families of StableHLO's ops into one table.
#include "stablehlo/lower/lowering.h"

// Each family's table ends with {0}.
extern const tfcl_hlo_def tfcl_hlo_control_ops[], tfcl_hlo_math_ops[], tfcl_hlo_bit_ops[],
    tfcl_hlo_view_ops[], tfcl_hlo_dot_ops[], tfcl_hlo_reduce_ops[], tfcl_hlo_index_ops[],
    tfcl_hlo_sort_ops[], tfcl_hlo_normalization_ops[], tfcl_hlo_transform_ops[];

// TensorFlow prints some CHLO ops with the prefix "mhlo".
static bool is_mhlo_alias(const char *name, const char *chlo) {
  return *name == 'm' && tfcl_starts_with(chlo, "chlo.") && tfcl_equal(name + 1, chlo + 1);
}

const tfcl_hlo_def *tfcl_hlo_find_op(const char *name) {
  static const tfcl_hlo_def *const families[] = {
      tfcl_hlo_math_ops,          tfcl_hlo_view_ops,     tfcl_hlo_control_ops, tfcl_hlo_dot_ops,
      tfcl_hlo_reduce_ops,        tfcl_hlo_bit_ops,      tfcl_hlo_index_ops,   tfcl_hlo_sort_ops,
      tfcl_hlo_normalization_ops, tfcl_hlo_transform_ops};
  for (size_t f = 0; f < TFCL_COUNT(families); f++)
    for (const tfcl_hlo_def *def = families[f]; def->name; def++)
      if (tfcl_equal(def->name, name) || is_mhlo_alias(name, def->name)) return def;
  return NULL;
}
