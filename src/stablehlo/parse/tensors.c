// tensors.c: parses tensor types and dense constants.
#include <inttypes.h>
#include <string.h>

#include "ir/interpret.h"
#include "ir/scalar.h"
#include "stablehlo/parse/parser.h"

static void reject_type(tfcl_parser *p) {
  const char *loc = p->at, *name = *loc == '!' ? tfcl_lex_name(p, '!') : tfcl_lex_word(p);
  tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, loc, "the type %.60s is not supported", name);
}

// Scans the digits itself, since the lexer would take `0x3` for one hexadecimal number.
static tfcl_shape parse_dims(tfcl_parser *p) {
  tfcl_shape shape = TFCL_SCALAR;
  const char *loc = p->at;
  for (int64_t limit = TFCL_HLO_MAX_ELEMENTS; *p->at >= '0' && *p->at <= '9';) {
    int64_t size = 0;
    const char *at = p->at;
    while (*at >= '0' && *at <= '9' && size <= limit) size = 10 * size + (*at++ - '0');
    if (size > limit || shape.rank == TFCL_MAX_RANK) {
      tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, loc,
                      "a tensor has at most %d axes and %" PRId64 " elements", TFCL_MAX_RANK,
                      TFCL_HLO_MAX_ELEMENTS);
      break;
    }
    limit /= tfcl_max_i64(size, 1);
    tfcl_shape_add(&shape, size);
    tfcl_lex_seek(p, at);
    if (*p->at == 'x' || tfcl_parse_expected(p, "\"x\"")) tfcl_lex_seek(p, p->at + 1);
  }
  if (*p->at == '?' || *p->at == '*')
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, p->at, "dynamic shapes are not supported");
  return shape;
}

tfcl_hlo_type tfcl_parse_type(tfcl_parser *p) {
  if (tfcl_peek(p, "tuple") || *p->at == '!') reject_type(p);
  if (!tfcl_accept(p, "tensor")) tfcl_parse_expected(p, "a tensor type");
  tfcl_expect(p, "<");
  tfcl_hlo_type type = {.shape = parse_dims(p)};
  const char *loc = p->at;
  type.is_complex = tfcl_accept(p, "complex") && tfcl_expect(p, "<");
  while (type.dtype < TFCL_DTYPE_COUNT && !tfcl_accept(p, tfcl_hlo_element_names[type.dtype]))
    type.dtype++;
  if (type.dtype == TFCL_DTYPE_COUNT) reject_type(p), type.dtype = TFCL_F32;
  if (type.is_complex && tfcl_expect(p, ">") && type.dtype != TFCL_F32 && type.dtype != TFCL_F64)
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "a complex number has parts of f32 or f64");
  if (type.is_complex && type.shape.rank == TFCL_MAX_RANK)
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, loc, "a complex tensor has under %d axes",
                    TFCL_MAX_RANK);
  tfcl_expect(p, ">");
  return type;
}

static void parse_real(tfcl_parser *p, tfcl_dtype dtype, tfcl_strbuf *bytes) {
  const char *loc = p->at;
  tfcl_literal x = tfcl_lex_literal(p);
  int size = tfcl_dtype_size(dtype);
  uint64_t largest = dtype == TFCL_BOOL ? 1 : UINT64_MAX >> (64 - 8 * size);
  uint64_t bits = x.negative ? 0 - x.magnitude : x.magnitude;
  // A signless integer may be written as signed or unsigned. A hexadecimal float gives its bits.
  bool fits = x.negative ? tfcl_dtype_in(dtype, TFCL_SIGNED) && x.magnitude <= largest / 2 + 1
                         : x.magnitude <= largest;
  if (tfcl_dtype_in(dtype, TFCL_FLOATS) && x.form != TFCL_HEXADECIMAL)
    tfcl_store_scalar(dtype, &bits, 0, tfcl_scalar_of(dtype, x.real));
  else if (!fits || x.form == TFCL_FLOATING)
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "invalid value for %s",
                    tfcl_hlo_element_names[dtype]);
  tfcl_append(bytes, &bits, size);
}

static void parse_element(tfcl_parser *p, const tfcl_hlo_type *type, tfcl_strbuf *bytes) {
  if (type->is_complex) tfcl_expect(p, "(");
  parse_real(p, type->dtype, bytes);
  if (type->is_complex) tfcl_expect(p, ","), parse_real(p, type->dtype, bytes), tfcl_expect(p, ")");
}

static void parse_nested(tfcl_parser *p, const tfcl_hlo_type *type, int axis, tfcl_strbuf *bytes) {
  if (axis == type->shape.rank) {
    parse_element(p, type, bytes);
    return;
  }
  const char *loc = p->at;
  int count = 0;
  for (tfcl_expect(p, "["); tfcl_more_items(p, count, "]"); count++)
    parse_nested(p, type, axis + 1, bytes);
  if (count != type->shape.dims[axis])
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "this list has %d entries, but its type is %s",
                    count, tfcl_hlo_type_text(p->arena, type));
}

static void parse_hex_string(tfcl_parser *p, tfcl_strbuf *bytes) {
  const char *at = p->at + 3, *end = at + strspn(at, "0123456789abcdefABCDEF");
  if (*end != '"' || (end - at) % 2)
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, end, "expected pairs of hexadecimal digits");
  bytes->length = (end - at) / 2;
  bytes->data = tfcl_arena_alloc(p->arena, bytes->length, 1);
  for (size_t i = 0; i < 2 * bytes->length; i++)
    bytes->data[i / 2] = (char)((bytes->data[i / 2] & 15) << 4 | ((at[i] & 15) + 9 * (at[i] >> 6)));
  tfcl_lex_seek(p, p->error ? p->end : end + 1);
}

// In a hexadecimal string a bool takes one byte, or one bit if an older printer wrote it.
static void unpack_bools(tfcl_parser *p, int64_t count, tfcl_strbuf *bytes) {
  const unsigned char *data = (unsigned char *)bytes->data;
  bool packed = count > 1 && (int64_t)bytes->length == tfcl_ceil_div(count, 8);
  if (packed) bytes->data = tfcl_arena_alloc(p->arena, bytes->length = count, 1);
  for (size_t i = 0; i < bytes->length; i++)
    bytes->data[i] = (char)(packed ? data[i / 8] >> i % 8 & 1 : data[i] != 0);
}

// Also exposes a small integer constant as `attr->list`.
static void set_int_list(tfcl_parser *p, tfcl_attr *attr) {
  int64_t count = tfcl_elements(&attr->tensor.shape);
  if (p->error || count > TFCL_SMALL || tfcl_type_in(attr->type, TFCL_INEXACT)) return;
  int64_t *values = TFCL_NEW(p->arena, int64_t, count);
  for (int64_t i = 0; i < count; i++)
    values[i] = tfcl_load_scalar(attr->tensor.dtype, attr->tensor.data, attr->splat ? 0 : i).i;
  attr->list = (tfcl_int_list){count, values};
}

void tfcl_parse_dense(tfcl_parser *p, tfcl_attr *attr) {
  const char *elements = p->at;
  if (!tfcl_peek(p, "<")) tfcl_parse_expected(p, "\"<\"");
  tfcl_skip_brackets(p);
  tfcl_expect(p, ":");
  tfcl_hlo_type type = tfcl_parse_type(p);
  tfcl_op_type element = tfcl_hlo_element_type(&type);
  tfcl_tensor *tensor = &attr->tensor;
  *tensor = (tfcl_tensor){tfcl_encoded_dtype(element), tfcl_encoded_shape(element, type.shape)};
  attr->type = element;
  const char *after = p->at;
  tfcl_lex_seek(p, elements);
  tfcl_expect(p, "<");

  tfcl_strbuf bytes = {.arena = p->arena};
  bool hexadecimal = tfcl_peek(p, "\"0x");
  if (hexadecimal)
    parse_hex_string(p, &bytes);
  else if (tfcl_peek(p, "["))
    parse_nested(p, &type, 0, &bytes);
  else if (!tfcl_peek(p, ">"))
    parse_element(p, &type, &bytes);
  tfcl_expect(p, ">");
  if (hexadecimal && tensor->dtype == TFCL_BOOL)
    unpack_bools(p, tfcl_elements(&tensor->shape), &bytes);
  attr->splat = (int64_t)bytes.length == tfcl_dtype_size(type.dtype) << type.is_complex;
  if (!attr->splat && (int64_t)bytes.length != tfcl_bytes(tensor->dtype, &tensor->shape))
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, elements, "these %zu bytes do not make a %s",
                    bytes.length, tfcl_hlo_type_text(p->arena, &type));
  tensor->data = bytes.data ? bytes.data : "";
  set_int_list(p, attr);
  tfcl_lex_seek(p, after);
}
