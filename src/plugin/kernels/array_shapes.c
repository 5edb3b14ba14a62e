// array_shapes.c: the shapes of arrays' elements, which may be partial and of any rank.
#include <inttypes.h>

#include "plugin/kernels/tensor_array.h"

tfcl_dims tfcl_dims_of(tfcl_arena *arena, const TF_Tensor *tensor) {
  int rank = tf.NumDims(tensor);
  int64_t *sizes = TFCL_NEW(arena, int64_t, rank);
  for (int d = 0; d < rank; d++) sizes[d] = tf.Dim(tensor, d);
  return (tfcl_dims){rank, sizes};
}

tfcl_dims tfcl_concat_dims(tfcl_arena *arena, tfcl_dims a, tfcl_dims b) {
  if (a.count < 0 || b.count < 0) return (tfcl_dims){-1};
  int64_t *sizes = TFCL_NEW(arena, int64_t, a.count + b.count);
  for (int d = 0; d < a.count; d++) sizes[d] = a.at[d];
  for (int d = 0; d < b.count; d++) sizes[a.count + d] = b.at[d];
  return (tfcl_dims){a.count + b.count, sizes};
}

tfcl_dims tfcl_copy_dims(tfcl_arena *arena, tfcl_dims shape) {
  return tfcl_concat_dims(arena, shape, (tfcl_dims){0});
}

tfcl_dims tfcl_merge_dims(tfcl_arena *arena, tfcl_dims a, tfcl_dims b) {
  if (b.count < 0 || tfcl_is_fully_defined(a)) return a;
  int64_t *sizes = TFCL_NEW(arena, int64_t, b.count);
  for (int d = 0; d < b.count; d++) sizes[d] = d < a.count && b.at[d] < 0 ? a.at[d] : b.at[d];
  return (tfcl_dims){b.count, sizes};
}

bool tfcl_are_compatible(tfcl_dims a, tfcl_dims b) {
  if (a.count != b.count) return a.count < 0 || b.count < 0;
  for (int d = 0; d < a.count; d++)
    if (a.at[d] != b.at[d] && a.at[d] >= 0 && b.at[d] >= 0) return false;
  return true;
}

bool tfcl_is_fully_defined(tfcl_dims shape) {
  for (int d = 0; d < shape.count; d++)
    if (shape.at[d] < 0) return false;
  return shape.count >= 0;
}

const char *tfcl_dims_text(tfcl_arena *arena, tfcl_dims shape) {
  if (shape.count < 0) return "<unknown>";
  tfcl_strbuf text = {.arena = arena};
  for (int d = 0; d < shape.count; d++)
    tfcl_appendf(&text, "%s%s", d ? "," : "",
                 shape.at[d] < 0 ? "?" : tfcl_format(arena, "%" PRId64, shape.at[d]));
  return tfcl_format(arena, "[%s]", tfcl_string(&text));
}
