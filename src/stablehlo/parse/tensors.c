// tensors.c: reads tensor types and dense constants.
#include <string.h>

#include "ir/interpret.h"
#include "ir/scalar.h"
#include "stablehlo/parse/parser.h"

static void refuse_type(tfcl_reader *r) {
  const char *place = r->at, *name = *place == '!' ? tfcl_read_name(r, '!') : tfcl_read_word(r);
  tfcl_read_fail(r, TFCL_UNIMPLEMENTED, place, "the type %.60s is not supported", name);
}

// Sizes are read by themselves, since 0x3 would be one number.
static tfcl_shape read_sizes(tfcl_reader *r) {
  tfcl_shape shape = TFCL_SCALAR;
  const char *place = r->at;
  for (int64_t room = INT32_MAX; *r->at >= '0' && *r->at <= '9';) {
    int64_t size = 0;
    const char *at = r->at;
    while (*at >= '0' && *at <= '9' && size <= room) size = 10 * size + (*at++ - '0');
    if (size > room || shape.rank == TFCL_MAX_RANK) {
      tfcl_read_fail(r, TFCL_UNIMPLEMENTED, place, "a tensor has at most %d axes and %d elements",
                     TFCL_MAX_RANK, INT32_MAX);
      break;
    }
    room /= tfcl_max_i64(size, 1);
    tfcl_shape_add(&shape, size);
    tfcl_read_from(r, at);
    if (*r->at == 'x')
      tfcl_read_from(r, r->at + 1);
    else
      tfcl_read_expected(r, "\"x\"");
  }
  if (*r->at == '?' || *r->at == '*')
    tfcl_read_fail(r, TFCL_UNIMPLEMENTED, r->at, "dynamic shapes are not supported");
  return shape;
}

tfcl_tensor tfcl_read_type(tfcl_reader *r) {
  if (tfcl_next_is(r, "tuple") || *r->at == '!') refuse_type(r);
  if (!tfcl_accept(r, "tensor")) tfcl_read_expected(r, "a tensor type");
  tfcl_expect(r, "<");
  tfcl_tensor type = {.shape = read_sizes(r)};
  while (type.dtype < TFCL_DTYPE_COUNT && !tfcl_accept(r, tfcl_hlo_element_names[type.dtype]))
    type.dtype++;
  if (type.dtype == TFCL_DTYPE_COUNT) refuse_type(r), type.dtype = TFCL_F32;
  tfcl_expect(r, ">");
  return type;
}

static void read_element(tfcl_reader *r, tfcl_dtype dtype, tfcl_strbuf *bytes) {
  const char *place = r->at;
  tfcl_literal x = tfcl_read_literal(r);
  int size = tfcl_dtype_size(dtype);
  uint64_t largest = dtype == TFCL_BOOL ? 1 : UINT64_MAX >> (64 - 8 * size);
  uint64_t bits = x.negative ? 0 - x.magnitude : x.magnitude;
  // An integer without `ui` may be written as signed or not; a float in hexadecimal is its bits.
  bool fits = x.negative ? tfcl_dtype_in(dtype, TFCL_SIGNED) && x.magnitude <= largest / 2 + 1
                         : x.magnitude <= largest;
  if (tfcl_dtype_in(dtype, TFCL_FLOATS) && x.form != TFCL_HEXADECIMAL)
    tfcl_store_scalar(dtype, &bits, 0, tfcl_scalar_of(dtype, x.real));
  else if (!fits || x.form == TFCL_REAL)
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "this is no value of %s",
                   tfcl_hlo_element_names[dtype]);
  tfcl_append(bytes, &bits, size);
}

static void read_nested(tfcl_reader *r, const tfcl_tensor *type, int axis, tfcl_strbuf *bytes) {
  if (axis == type->shape.rank) {
    read_element(r, type->dtype, bytes);
    return;
  }
  const char *place = r->at;
  int count = 0;
  for (tfcl_expect(r, "["); tfcl_read_more(r, count, "]"); count++)
    read_nested(r, type, axis + 1, bytes);
  if (count != type->shape.dims[axis])
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "this list has %d entries, but its type is %s",
                   count, tfcl_hlo_type_text(r->arena, type));
}

static void read_hexadecimal(tfcl_reader *r, tfcl_strbuf *bytes) {
  const char *at = r->at + 3, *end = at + strspn(at, "0123456789abcdefABCDEF");
  if (*end != '"' || (end - at) % 2)
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, end, "expected pairs of hexadecimal digits");
  bytes->length = (end - at) / 2;
  bytes->data = tfcl_arena_alloc(r->arena, bytes->length, 1);
  for (size_t i = 0; i < 2 * bytes->length; i++)
    bytes->data[i / 2] = (char)((bytes->data[i / 2] & 15) << 4 | ((at[i] & 15) + 9 * (at[i] >> 6)));
  tfcl_read_from(r, r->error ? r->end : end + 1);
}

// In hexadecimal, bools are a byte each, or from older printers a bit each.
static void widen_bools(tfcl_reader *r, int64_t count, tfcl_strbuf *bytes) {
  const unsigned char *given = (unsigned char *)bytes->data;
  bool packed = count > 1 && (int64_t)bytes->length == tfcl_ceil_div(count, 8);
  if (packed) bytes->data = tfcl_arena_alloc(r->arena, bytes->length = count, 1);
  for (size_t i = 0; i < bytes->length; i++)
    bytes->data[i] = (char)(packed ? given[i / 8] >> i % 8 & 1 : given[i] != 0);
}

static void list_integers(tfcl_reader *r, tfcl_attr *attr) {
  int64_t count = tfcl_elements(&attr->tensor.shape);
  if (r->error || count > TFCL_SMALL || tfcl_dtype_in(attr->tensor.dtype, TFCL_FLOATS)) return;
  int64_t *values = TFCL_NEW(r->arena, int64_t, count);
  for (int64_t i = 0; i < count; i++)
    values[i] = tfcl_load_scalar(attr->tensor.dtype, attr->tensor.data, attr->splat ? 0 : i).i;
  attr->list = (tfcl_int_list){count, values};
}

void tfcl_read_dense(tfcl_reader *r, tfcl_attr *attr) {
  const char *elements = r->at;
  if (!tfcl_next_is(r, "<")) tfcl_read_expected(r, "\"<\"");
  tfcl_skip_group(r);
  tfcl_expect(r, ":");
  tfcl_tensor *tensor = &attr->tensor;
  *tensor = tfcl_read_type(r);
  const char *after = r->at;
  tfcl_read_from(r, elements);
  tfcl_expect(r, "<");

  tfcl_strbuf bytes = {.arena = r->arena};
  bool hexadecimal = tfcl_next_is(r, "\"0x");
  if (hexadecimal)
    read_hexadecimal(r, &bytes);
  else if (tfcl_next_is(r, "["))
    read_nested(r, tensor, 0, &bytes);
  else if (!tfcl_next_is(r, ">"))
    read_element(r, tensor->dtype, &bytes);
  tfcl_expect(r, ">");
  if (hexadecimal && tensor->dtype == TFCL_BOOL)
    widen_bools(r, tfcl_elements(&tensor->shape), &bytes);
  attr->splat = (int64_t)bytes.length == tfcl_dtype_size(tensor->dtype);
  if (!attr->splat && (int64_t)bytes.length != tfcl_bytes(tensor->dtype, &tensor->shape))
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, elements, "these %zu bytes do not make a %s",
                   bytes.length, tfcl_hlo_type_text(r->arena, tensor));
  tensor->data = bytes.data ? bytes.data : "";
  list_integers(r, attr);
  tfcl_read_from(r, after);
}
