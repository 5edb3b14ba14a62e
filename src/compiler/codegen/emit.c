// emit.c: writes kernel text: lines, scopes, sizes, types and templates.
#include "compiler/codegen/emit.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

TFCL_PRINTF(3, 0)
static void write_line(tfcl_emitter *e, const char *ending, const char *format, va_list args) {
  tfcl_appendf(e->out, "%*s", 2 * e->indent, "");
  tfcl_vappendf(e->out, format, args);
  tfcl_appendf(e->out, "%s\n", ending);
}

void tfcl_emit_line(tfcl_emitter *e, const char *format, ...) {
  va_list args;
  va_start(args, format);
  write_line(e, "", format, args);
  va_end(args);
}

void tfcl_open_scope(tfcl_emitter *e, const char *format, ...) {
  va_list args;
  va_start(args, format);
  write_line(e, " {", format, args);
  va_end(args);
  e->indent++;
  TFCL_PUSH(e->arena, e->named, -1);
}

static void leave_scope(tfcl_emitter *e) {
  while (e->named.at[--e->named.count] >= 0) e->names[e->named.at[e->named.count]] = NULL;
}

void tfcl_close_scope(tfcl_emitter *e) {
  leave_scope(e);
  e->indent--;
  tfcl_emit_line(e, "}");
}

void tfcl_emit_lines(tfcl_emitter *e, const char *text) {
  for (size_t length; *text; text += length + (text[length] == '\n')) {
    length = strcspn(text, "\n");
    if (length) tfcl_emit_line(e, "%.*s", (int)length, text);
  }
}

const char *tfcl_capture(tfcl_emitter *e, tfcl_writer *write, const void *context) {
  tfcl_strbuf captured = {.arena = e->arena}, *out = e->out;
  int indent = e->indent;
  e->out = &captured, e->indent = 0;
  TFCL_PUSH(e->arena, e->named, -1);
  write(e, context);
  leave_scope(e);
  e->out = out, e->indent = indent;
  return tfcl_string(&captured);
}

// Appends a binding's text, with its later lines indented like the first.
static void append_binding(tfcl_strbuf *out, const char *text, int indent) {
  for (size_t length; *text; text += length + (text[length] == '\n')) {
    length = strcspn(text, "\n");
    tfcl_append(out, text, length);
    if (text[length] && text[length + 1]) tfcl_appendf(out, "\n%*s", indent, "");
  }
}

static void expand_line(tfcl_emitter *e, tfcl_strbuf *out, const char *at,
                        const tfcl_binding *bindings) {
  int indent = (int)strspn(at, " ");
  while (*at && *at != '\n') {
    size_t length = strcspn(at, "$\n");
    tfcl_append(out, at, length);
    at += length;
    if (*at != '$') break;
    const char *name = ++at;
    while (isupper(*at) || (*at == '_' && isupper(at[1]))) at++;
    const tfcl_binding *binding = bindings;
    while (binding->name &&
           (strncmp(binding->name, name, at - name) != 0 || binding->name[at - name]))
      binding++;
    if (!binding->name || !binding->text) {
      if (!e->unbound) e->unbound = tfcl_format(e->arena, "%.*s", (int)(at - name), name);
      continue;
    }
    append_binding(out, binding->text, indent);
    if (*at == ';' && strchr(binding->text, '\n')) at++;  // Statements have their own.
  }
}

const char *tfcl_expand(tfcl_emitter *e, const char *template, const tfcl_binding *bindings) {
  tfcl_strbuf out = {.arena = e->arena};
  for (size_t length; *template; template += length + (template[length] == '\n')) {
    length = strcspn(template, "\n");
    if (tfcl_starts_with(template + strspn(template, " "), "//")) continue;
    expand_line(e, &out, template, bindings);
    if (template[length]) tfcl_appendf(&out, "\n");
  }
  return tfcl_string(&out);
}

tfcl_status tfcl_emitter_status(const tfcl_emitter *e) {
  if (!e->unbound) return TFCL_OK;
  return tfcl_error(TFCL_INTERNAL, "a kernel template has no binding for $%s", e->unbound);
}

const char *tfcl_number_text(tfcl_emitter *e, int64_t number) {
  return tfcl_format(e->arena, "%" PRId64, number);
}

// Once the argument struct is full, further sizes are literals: correct, but each one recompiles.
static bool has_room_for(const tfcl_emitter *e, int words) {
  int bytes = 16 * e->nest->operands.count + 4 * (e->words.count + words + 1);
  return !e->nest->static_shapes && bytes <= TFCL_ARGUMENT_BYTES - 64;
}

const char *tfcl_size_text(tfcl_emitter *e, int64_t size) {
  if (!has_room_for(e, 1)) return tfcl_number_text(e, (int32_t)size);
  return tfcl_format(e->arena, "tfcl_args.word[%d]", TFCL_PUSH(e->arena, e->words, (int32_t)size));
}

const char *tfcl_constant_text(tfcl_emitter *e, tfcl_dtype dtype, tfcl_scalar value, bool as_size) {
  const char *type = tfcl_cl_type(e, dtype, 1);
  bool wide = tfcl_dtype_size(dtype) == 8, real = tfcl_dtype_in(dtype, TFCL_FLOATS & ~TFCL_HALVES);
  uint64_t bits = 0;
  tfcl_store_scalar(dtype, &bits, 0, value);
  const char *word = tfcl_format(e->arena, "0x%" PRIx64 "U%s", bits, wide ? "L" : "");
  if (as_size && has_room_for(e, 2)) {
    word = tfcl_size_text(e, (int32_t)bits);
    if (wide)
      word =
          tfcl_format(e->arena, "(int2)(%s, %s)", word, tfcl_size_text(e, (int32_t)(bits >> 32)));
  } else if (real && isfinite(value.f)) {
    int exponent;  // Hexadecimal with no point, so that the text does not depend on the locale.
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(value.f), &exponent), 53);
    int zeros = digits ? __builtin_ctzll(digits) : 53;
    return tfcl_format(e->arena, "(%s0x%" PRIx64 "p%d%s)", signbit(value.f) ? "-" : "",
                       digits >> zeros, exponent - 53 + zeros, wide ? "" : "f");
  }
  return tfcl_format(e->arena, wide || real ? "as_%s(%s)" : "(%s)%s", type, word);
}

const char *tfcl_memory_type(tfcl_dtype dtype) {
  static const char *const names[TFCL_DTYPE_COUNT] = {
      [TFCL_BOOL] = "uchar", [TFCL_I8] = "char",    [TFCL_I16] = "short",   [TFCL_I32] = "int",
      [TFCL_I64] = "long",   [TFCL_U8] = "uchar",   [TFCL_U16] = "ushort",  [TFCL_U32] = "uint",
      [TFCL_U64] = "ulong",  [TFCL_F16] = "ushort", [TFCL_BF16] = "ushort", [TFCL_F32] = "float",
      [TFCL_F64] = "double",
  };
  return names[dtype];
}

const char *tfcl_width_suffix(tfcl_emitter *e, int width) {
  return width > 1 ? tfcl_number_text(e, width) : "";
}

const char *tfcl_cl_type(tfcl_emitter *e, tfcl_dtype dtype, int width) {
  return tfcl_format(e->arena, "%s%s", tfcl_memory_type(dtype == TFCL_BOOL ? TFCL_I32 : dtype),
                     tfcl_width_suffix(e, width));
}

void tfcl_launch_items(tfcl_emitter *e, int64_t items) {
  bool on_cpu = tfcl_on_cpu(e->target);
  e->group_size = on_cpu ? 1 : e->target->max_group_size;
  e->groups = tfcl_ceil_div(items, e->group_size);
  e->needs.in_tasks = on_cpu;
  if (!on_cpu) tfcl_emit_line(e, "const int task = get_global_id(0);");
}
