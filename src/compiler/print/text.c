// text.c: lines, literals, types, and the definitions that precede a kernel.
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/print/printer.h"

tfcl_printer tfcl_new_printer(const tfcl_kernel_builder *k, tfcl_printed *printed) {
  *printed = (tfcl_printed){.local_bytes = k->local_bytes};
  for (int i = 0; i < k->operands.count; i++)
    TFCL_PUSH(k->arena, printed->operands, k->operands.at[i]->dtype);
  return (tfcl_printer){k->arena, k, printed, {.arena = k->arena}, 1, {.arena = k->arena}};
}

#define COPY_LIST(arena, list) \
  ((list).at =                 \
       tfcl_arena_copy(arena, (list).at, ((list).capacity = (list).count) * sizeof *(list).at))

void tfcl_finish_printing(tfcl_printer *p, tfcl_arena *arena) {
  tfcl_printed *out = p->printed;
  // An even count leaves the argument struct without hidden padding.
  if (out->words.count % 2) TFCL_PUSH(p->arena, out->words, 0);
  out->statements = tfcl_format(arena, "%s", tfcl_string(&p->out));
  for (int i = 0; i < out->definitions.count; i++)
    out->definitions.at[i] = tfcl_format(arena, "%s", out->definitions.at[i]);
  COPY_LIST(arena, out->definitions);
  COPY_LIST(arena, out->operands);
  COPY_LIST(arena, out->words);
}

void tfcl_print_line(tfcl_printer *p, const char *format, ...) {
  va_list args;
  va_start(args, format);
  tfcl_appendf(&p->out, "%*s", 2 * p->indent, "");
  tfcl_vappendf(&p->out, format, args);
  tfcl_append(&p->out, "\n", 1);
  va_end(args);
}

static uint64_t bits_of(tfcl_dtype dtype, tfcl_scalar value) {
  uint64_t bits = 0;
  tfcl_store_scalar(dtype, &bits, 0, value);
  return bits;
}

static const char *from_bits(tfcl_printer *p, tfcl_dtype dtype, const char *bits) {
  bool reinterprets = tfcl_dtype_size(dtype) == 8 || dtype == TFCL_F32;
  return TEXT(reinterprets ? "as_%s(%s)" : "(%s)%s", tfcl_value_type(p, dtype, 1), bits);
}

const char *tfcl_literal_text(tfcl_printer *p, tfcl_dtype dtype, tfcl_scalar value) {
  bool wide = tfcl_dtype_size(dtype) == 8;
  if ((dtype == TFCL_I32 || dtype == TFCL_BOOL) && value.i > INT32_MIN)
    return TEXT(value.i < 0 ? "(%d)" : "%d", (int)value.i);
  if (dtype == TFCL_I64 && dtype == p->k->index_type && value.i > INT64_MIN)
    return TEXT(value.i < 0 ? "(%" PRId64 "L)" : "%" PRId64 "L", value.i);
  if (!tfcl_dtype_in(dtype, TFCL_FLOATS & ~TFCL_HALVES) || !isfinite(value.f))
    return from_bits(p, dtype, TEXT("0x%" PRIx64 "U%s", bits_of(dtype, value), wide ? "L" : ""));
  if (!signbit(value.f) && value.f < 1e6 && value.f == floor(value.f))
    return TEXT("%d.0%s", (int)value.f, wide ? "" : "f");
  int exponent;  // Hexadecimal with no point, so that the text does not depend on the locale.
  uint64_t digits = (uint64_t)ldexp(frexp(fabs(value.f), &exponent), 53);
  int zeros = digits ? __builtin_ctzll(digits) : 53;
  return TEXT("(%s0x%" PRIx64 "p%d%s)", signbit(value.f) ? "-" : "", digits >> zeros,
              exponent - 53 + zeros, wide ? "" : "f");
}

static const char *word_text(tfcl_printer *p, uint64_t bits) {
  return TEXT("tfcl_args.word[%d]", TFCL_PUSH(p->arena, p->printed->words, (int32_t)bits));
}

// Once the argument struct is full, further ARGs are literals: correct, but each one recompiles.
const char *tfcl_leaf_text(tfcl_printer *p, tfcl_expr x) {
  tfcl_scalar value = {.i = x->imm};
  int bytes = 8 * (p->k->operands.count + 1) + 4 * (p->printed->words.count + 2);
  if (x->kind == TFCL_K_CONST || bytes > TFCL_ARGUMENT_BYTES)
    return tfcl_literal_text(p, x->dtype, value);
  const char *word = word_text(p, bits_of(x->dtype, value));
  if (tfcl_dtype_size(x->dtype) == 8)
    word = TEXT("(int2)(%s, %s)", word, word_text(p, bits_of(x->dtype, value) >> 32));
  return x->dtype == TFCL_I32 ? word : from_bits(p, x->dtype, word);
}

const char *tfcl_width_suffix(int width) {
  static const char *const suffixes[] = {"", "2", "4", "8", "16"};
  return suffixes[__builtin_ctz(width)];
}

const char *tfcl_memory_type(tfcl_printer *p, tfcl_dtype dtype, int width) {
  static const char *const names[TFCL_DTYPE_COUNT] = {
      [TFCL_BOOL] = "uchar", [TFCL_I8] = "char",    [TFCL_I16] = "short",   [TFCL_I32] = "int",
      [TFCL_I64] = "long",   [TFCL_U8] = "uchar",   [TFCL_U16] = "ushort",  [TFCL_U32] = "uint",
      [TFCL_U64] = "ulong",  [TFCL_F16] = "ushort", [TFCL_BF16] = "ushort", [TFCL_F32] = "float",
      [TFCL_F64] = "double",
  };
  return width > 1 ? TEXT("%s%d", names[dtype], width) : names[dtype];
}

const char *tfcl_value_type(tfcl_printer *p, tfcl_dtype dtype, int width) {
  return tfcl_memory_type(p, dtype == TFCL_BOOL ? TFCL_I32 : dtype, width);
}

// An unbound placeholder stays, for the driver to reject.
static const char *append_binding(tfcl_strbuf *out, const char *at, const tfcl_binding *bindings) {
  const char *name = ++at;
  while (isupper((unsigned char)*at)) at++;
  while (bindings->name &&
         (strncmp(bindings->name, name, at - name) != 0 || bindings->name[at - name]))
    bindings++;
  tfcl_appendf(out, "%s", bindings->text ? bindings->text : "$");
  return at;
}

const char *tfcl_substitute(tfcl_printer *p, const char *pattern, const tfcl_binding *bindings) {
  tfcl_strbuf out = {.arena = p->arena};
  for (const char *at = pattern; *at;) {
    bool comment =
        (at == pattern || at[-1] == '\n') && tfcl_starts_with(at + strspn(at, " "), "//");
    size_t length = strcspn(at, comment ? "\n" : "$\n");
    length += at[length] == '\n';
    if (!comment) tfcl_append(&out, at, length);
    at = length ? at + length : append_binding(&out, at, bindings);
  }
  return tfcl_string(&out);
}

bool tfcl_is_undefined(tfcl_printer *p, const void *key, int width) {
  int count = (int)p->defined.count;
  return tfcl_map_add(&p->defined, (intptr_t[]){(intptr_t)key, width}, 2 * sizeof key, count) ==
         count;
}

void tfcl_define(tfcl_printer *p, const char *text) {
  TFCL_PUSH(p->arena, p->printed->definitions, text);
}

void tfcl_use_library(tfcl_printer *p, const char *library, int width) {
  if (tfcl_is_undefined(p, library, width))
    tfcl_define(
        p, tfcl_substitute(p, library, (tfcl_binding[]){{"N", tfcl_width_suffix(width)}, {0}}));
}
