// files.c: reads whole files, and reads and writes NumPy's .npy format.
#include "files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

static const char magic[] = "\x93NUMPY";

// NumPy has no bfloat16, and saves that of ml_dtypes as two raw bytes.
static const char *const type_codes[TFCL_OP_TYPE_COUNT] = {
    [TFCL_BOOL] = "b1", [TFCL_I8] = "i1",  [TFCL_I16] = "i2",   [TFCL_I32] = "i4",
    [TFCL_I64] = "i8",  [TFCL_U8] = "u1",  [TFCL_U16] = "u2",   [TFCL_U32] = "u4",
    [TFCL_U64] = "u8",  [TFCL_F16] = "f2", [TFCL_BF16] = "V2",  [TFCL_F32] = "f4",
    [TFCL_F64] = "f8",  [TFCL_C64] = "c8", [TFCL_C128] = "c16",
};

static tfcl_status system_error(const char *path) {
  return tfcl_status_note(tfcl_system_error(TFCL_NOT_FOUND), "%s", path);
}

tfcl_status read_file(const char *path, int64_t limit, tfcl_strbuf *contents) {
  FILE *file;
  TFCL_RETURN_IF_ERROR(tfcl_status_note(tfcl_open_file(path, 'r', &file), "%s", path));
  tfcl_file_info info;
  tfcl_status_free(tfcl_stat_file(path, &info));
  bool fits = info.bytes <= limit;
  char buffer[1 << 16];
  while (fits && !feof(file) && !ferror(file)) {
    tfcl_append(contents, buffer, fread(buffer, 1, sizeof buffer, file));
    fits = (int64_t)contents->length <= limit;
  }
  tfcl_status status = ferror(file) ? system_error(path) : TFCL_OK;
  (void)fclose(file);
  return status || fits
             ? status
             : tfcl_error(TFCL_UNIMPLEMENTED, "%s has over %" PRId64 " bytes", path, limit);
}

// What follows the key in the header, which is a Python dict.
static const char *value_of(const char *header, const char *key) {
  const char *at = strstr(header, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\": (") : "";
}

static int64_t element_bytes(const tfcl_hlo_type *type) {
  return tfcl_dtype_size(type->dtype) << type->is_complex;
}

static bool has_type(const char *header, const tfcl_hlo_type *type) {
  const char *descr = value_of(header, "descr");
  char *sizes = (char *)value_of(header, "shape");
  bool same = *descr && strchr("<|=", *descr) &&
              tfcl_starts_with(descr + 1, type_codes[tfcl_hlo_element_type(type)]);
  for (int d = 0; d < type->shape.rank && same; d++, sizes += strspn(sizes, ", "))
    same = *sizes != ')' && strtoll(sizes, &sizes, 10) == type->shape.dims[d];
  return same && *sizes == ')';
}

static void copy_from_fortran_order(const tfcl_hlo_type *type, char *to, const char *from) {
  const tfcl_shape *shape = &type->shape;
  int64_t size = element_bytes(type);
  for (int64_t i = 0, count = tfcl_elements(shape); i < count; i++) {
    int64_t source = 0;
    for (int64_t d = shape->rank - 1, rest = i; d >= 0; rest /= shape->dims[d--])
      source = source * shape->dims[d] + rest % shape->dims[d];
    memcpy(to + i * size, from + source * size, size);
  }
}

tfcl_status read_npy(tfcl_arena *arena, const char *path, const tfcl_hlo_type *type, void **data) {
  tfcl_strbuf file = {.arena = arena};
  TFCL_RETURN_IF_ERROR(read_file(path, INT64_MAX, &file));
  bool is_npy = file.length >= 12 && tfcl_starts_with(file.data, magic);
  size_t start = is_npy && file.data[6] == 1 ? 10 : 12, length = 0;
  if (is_npy) memcpy(&length, file.data + 8, start - 8);
  if (!is_npy || length > file.length - start)
    return tfcl_error(TFCL_INVALID_ARGUMENT, "%s is not a .npy file", path);
  const char *header =
      tfcl_format(arena, "%.*s", (int)tfcl_min_i64((int64_t)length, 1000), file.data + start);
  if (!has_type(header, type))
    return tfcl_error(TFCL_INVALID_ARGUMENT, "%s must be %s%s, and has %.*s", path,
                      tfcl_op_type_name(tfcl_hlo_element_type(type)),
                      tfcl_shape_text(arena, &type->shape), (int)strcspn(header, "}") + 1, header);
  size_t bytes = tfcl_elements(&type->shape) * element_bytes(type);
  if (file.length - start - length < bytes)
    return tfcl_error(TFCL_INVALID_ARGUMENT, "%s is truncated", path);
  *data = tfcl_arena_copy(arena, file.data + start + length, bytes);
  if (*value_of(header, "fortran_order") == 'T')
    copy_from_fortran_order(type, *data, file.data + start + length);
  return TFCL_OK;
}

tfcl_status write_npy(tfcl_arena *arena, const char *path, const tfcl_hlo_type *type,
                      const void *data) {
  tfcl_strbuf header = {.arena = arena};
  tfcl_appendf(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
               type_codes[tfcl_hlo_element_type(type)]);
  for (int d = 0; d < type->shape.rank; d++)
    tfcl_appendf(&header, "%" PRId64 ",", type->shape.dims[d]);
  tfcl_appendf(&header, ")}%*s\n", (int)(63 - (header.length + 12) % 64),
               "");  // Pads to align the data.
  size_t bytes = tfcl_elements(&type->shape) * element_bytes(type);
  FILE *file;
  TFCL_RETURN_IF_ERROR(tfcl_status_note(tfcl_open_file(path, 'w', &file), "%s", path));
  bool written = fprintf(file, "%s%c%c%c%c%s", magic, 1, 0, (int)(header.length & 255),
                         (int)(header.length >> 8), header.data) > 0 &&
                 fwrite(data, 1, bytes, file) == bytes;
  return fclose(file) == 0 && written ? TFCL_OK : system_error(path);
}
