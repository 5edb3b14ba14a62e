// syntax.c: formats types and source locations for error messages.
#include "stablehlo/syntax.h"

#include <inttypes.h>

const char *const tfcl_hlo_element_names[TFCL_DTYPE_COUNT] = {
    [TFCL_BOOL] = "i1",  [TFCL_I8] = "i8",   [TFCL_I16] = "i16",   [TFCL_I32] = "i32",
    [TFCL_I64] = "i64",  [TFCL_U8] = "ui8",  [TFCL_U16] = "ui16",  [TFCL_U32] = "ui32",
    [TFCL_U64] = "ui64", [TFCL_F16] = "f16", [TFCL_BF16] = "bf16", [TFCL_F32] = "f32",
    [TFCL_F64] = "f64",
};

tfcl_hlo_type tfcl_hlo_type_of_attr(const tfcl_attr *attr) {
  return (tfcl_hlo_type){tfcl_decoded_dtype(attr->type),
                         tfcl_decoded_shape(attr->type, attr->tensor.shape),
                         tfcl_type_in(attr->type, TFCL_COMPLEX)};
}

const char *tfcl_hlo_type_text(tfcl_arena *arena, const tfcl_hlo_type *type) {
  tfcl_strbuf sizes = {.arena = arena};
  for (int d = 0; d < type->shape.rank; d++)
    tfcl_appendf(&sizes, "%" PRId64 "x", type->shape.dims[d]);
  return tfcl_format(arena, type->is_complex ? "tensor<%scomplex<%s>>" : "tensor<%s%s>",
                     tfcl_string(&sizes), tfcl_hlo_element_names[type->dtype]);
}

const char *tfcl_hlo_location_text(tfcl_arena *arena, const char *text, const char *loc) {
  long line = 1, column = 1;
  for (; text < loc; text++) {
    if (*text == '\n' || (*text == '\r' && text[1] != '\n'))
      line++, column = 1;
    else
      column += (*text & 0xC0) != 0x80;  // Counts UTF-8 characters, not bytes.
  }
  return tfcl_format(arena, "line %ld, column %ld", line, column);
}
