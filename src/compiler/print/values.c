// values.c: the OpenCL C expression for each kind of value, and for a store.
#include <inttypes.h>
#include <stdlib.h>

#include "compiler/kernel/instructions.h"
#include "compiler/print/printer.h"

const char *tfcl_value_text(tfcl_printer *p, tfcl_expr x) {
  if (!p->names[x->id]) p->names[x->id] = tfcl_definition_text(p, x);
  return p->names[x->id];
}

#define IN(i) tfcl_value_text(p, x->in[i])

// A true lane is -1.
static const char *lanes_text(tfcl_printer *p, tfcl_expr x, int width) {
  bool negates = x->dtype == TFCL_BOOL && x->width < width && x->width == 1;
  return TEXT("%s%s", negates ? "-" : "", tfcl_value_text(p, x));
}

static const char *pack_text(tfcl_printer *p, tfcl_expr x) {
  tfcl_strbuf text = {.arena = p->arena};
  for (int i = 0; i < x->count; i++)
    tfcl_appendf(&text, "%s%s", i ? ", " : "", lanes_text(p, x->in[i], x->width));
  return TEXT("(%s)(%s)", tfcl_value_type(p, x->dtype, x->width), tfcl_string(&text));
}

static const char *extract_text(tfcl_printer *p, tfcl_expr x) {
  const char *lanes = TEXT("%s.s%.*s", IN(0), x->width, &"0123456789abcdef"[x->imm]);
  return x->dtype == TFCL_BOOL && x->width == 1 ? TEXT("(%s & 1)", lanes) : lanes;
}

static const char *magnitude_text(tfcl_printer *p, int64_t x) {
  if (p->k->index_type == TFCL_I32) return TEXT("%d", (int32_t)llabs(x));
  return TEXT("%lldL", llabs(x));
}

static const char *sum_text(tfcl_printer *p, tfcl_expr x) {
  tfcl_strbuf text = {.arena = p->arena};
  for (int i = 0; i < x->count; i++) {
    int64_t scale = x->scales[i];
    tfcl_appendf(&text, "%s%s", i ? (scale < 0 ? " - " : " + ") : (scale < 0 ? "-" : ""), IN(i));
    if (llabs(scale) > 1) tfcl_appendf(&text, " * %s", magnitude_text(p, scale));
  }
  if (x->imm) tfcl_appendf(&text, " %c %s", x->imm < 0 ? '-' : '+', magnitude_text(p, x->imm));
  return tfcl_string(&text);
}

static const char *unsigned_index_type(tfcl_printer *p, int width) {
  return tfcl_value_type(p, tfcl_unsigned_type(tfcl_dtype_size(p->k->index_type)), width);
}

// Unsigned division is cheaper.
static const char *division_text(tfcl_printer *p, tfcl_expr x, const char *const *in) {
  const char *type = tfcl_value_type(p, x->dtype, x->width),
             *bits = unsigned_index_type(p, x->width);
  bool quotient = x->kind == TFCL_K_QUOTIENT;
  if (x->count == 3 && !quotient) return TEXT("%s - %s * %s", in[0], in[2], in[1]);
  if (x->count == 3)
    return TEXT("as_%s(mul_hi(as_%s(%s) << 1, (%s)(%s)) >> %s)", type, bits, in[0], bits, in[1],
                in[2]);
  if (x->width == 1) return TEXT("%s %c %sU", in[0], quotient ? '/' : '%', in[1]);
  return TEXT("as_%s(as_%s(%s) %c %sU)", type, bits, in[0], quotient ? '/' : '%', in[1]);
}

// A vector comparison gives a mask as wide as its operands.
static const char *in_bounds_text(tfcl_printer *p, tfcl_expr x, const char *const *in) {
  const char *text = TEXT("as_%s(%s) < (%s)%s", unsigned_index_type(p, x->width), in[0],
                          unsigned_index_type(p, 1), in[1]);
  if (x->width == 1 || p->k->index_type == TFCL_I32) return text;
  return TEXT("convert_int%d(%s)", x->width, text);
}

static const char *group_text(tfcl_printer *p) {
  const char *name = tfcl_on_cpu(p->k->target) ? "task" : "group";
  if (p->printed->launch_groups)
    return TEXT("(%s)(as_long((int2)(tfcl_args.word[0], tfcl_args.word[1])) + %s)",
                tfcl_value_type(p, p->k->index_type, 1), name);
  return p->k->index_type == TFCL_I32 ? name : TEXT("(long)%s", name);
}

// On a CPU that has no such instruction, fma() would be a call into a library.
static const char *fma_text(tfcl_printer *p, tfcl_expr x, const char *const *in) {
  const char *type = tfcl_value_type(p, x->dtype, x->width), *name = "fma";
  if (tfcl_on_cpu(p->k->target)) {
    name = TEXT("tfcl_fma_%s", type);
    if (tfcl_is_undefined(p, tfcl_dtype_name(x->dtype), x->width))
      tfcl_define(p, tfcl_substitute(p,
                                     "#ifndef TFCL_FMA_$T\n#define TFCL_FMA_$T\n"
                                     "static inline $T tfcl_fma_$T($T a, $T b, $T c) {\n"
                                     "#pragma OPENCL FP_CONTRACT ON\n"
                                     "  return a * b + c;\n}\n#endif\n",
                                     (tfcl_binding[]){{"T", type}, {0}}));
  } else if (p->k->target->slow_fma) {
    name = "mad";
  }
  return TEXT("%s(%s, %s, %s)", name, in[0], in[1], in[2]);
}

static const char *call_text(tfcl_printer *p, const char *function, const char *const *in) {
  tfcl_strbuf text = {.arena = p->arena};
  for (int i = 0; in[i]; i++) tfcl_appendf(&text, "%s%s", i ? ", " : "", in[i]);
  return TEXT("%s(%s)", function, tfcl_string(&text));
}

// Defines the function for a vendor's instruction, and returns its name.
static const char *intrinsic_name(tfcl_printer *p, const tfcl_intrinsic *row, const char *result,
                                  const char *parameters) {
  if (row->attribute) p->printed->attribute = row->attribute;
  if (tfcl_is_undefined(p, row, 1))
    tfcl_define(p, TEXT("#ifndef TFCL_%s\n#define TFCL_%s\n%s\n"
                        "static inline %s tfcl_%s(%s) {\n  %s\n}\n#endif\n",
                        row->name, row->name, row->declarations ? row->declarations : "", result,
                        row->name, parameters, row->body));
  return TEXT("tfcl_%s", row->name);
}

static const char *multiplier_function(tfcl_printer *p, tfcl_expr x, const tfcl_intrinsic *row) {
  const char *types[3];
  for (int i = 0; i < 3; i++) types[i] = tfcl_value_type(p, x->in[i]->dtype, x->in[i]->width);
  return intrinsic_name(p, row, types[2], TEXT("%s a, %s b, %s c", types[0], types[1], types[2]));
}

static const char *space_text(tfcl_space space) {
  return space == TFCL_GLOBAL ? "__global" : space == TFCL_LOCAL ? "__local" : "__private";
}

const char *tfcl_pointer_type(tfcl_printer *p, tfcl_expr pointer) {
  return TEXT("%s %s *", space_text(pointer->space), tfcl_memory_type(p, pointer->dtype, 1));
}

// The lvalue of a LOAD or STORE. A packed struct gives one unaligned access, whereas PoCL splits
// vload8 and vstore8 into several.
static const char *memory_text(tfcl_printer *p, tfcl_expr x) {
  const char *pointer = IN(0), *index = IN(1), *space = space_text(x->in[0]->space);
  if (x->width == 1) return TEXT("%s[%s]", pointer, index);
  const char *type = tfcl_memory_type(p, x->dtype, x->width);
  int64_t aligned = tfcl_gcd(x->width, tfcl_gcd(x->in[0]->multiple, x->in[1]->multiple));
  if (aligned == x->width) return TEXT("*(%s %s *)&%s[%s]", space, type, pointer, index);
  return TEXT("((%s struct __attribute__((packed, aligned(%d))) { %s v; } *)&%s[%s])->v", space,
              (int)aligned * tfcl_dtype_size(x->dtype), type, pointer, index);
}

// Loads lane by lane. A lane that is masked off reads element 0.
static const char *gather_text(tfcl_printer *p, tfcl_expr x) {
  tfcl_strbuf text = {.arena = p->arena};
  bool masked = x->count == 3 && x->in[2]->width > 1;
  for (int lane = 0; lane < x->width; lane++) {
    const char *index =
        x->in[1]->width > 1 ? TEXT("%s.s%x", IN(1), lane) : TEXT("%s + %d", IN(1), lane);
    if (masked) index = TEXT("(%s) & %s.s%x", index, IN(2), lane);
    tfcl_appendf(&text, "%s%s[%s]", lane ? ", " : "", IN(0), index);
  }
  return TEXT("(%s)(%s)", tfcl_memory_type(p, x->dtype, x->width), tfcl_string(&text));
}

// Whether all or any lanes of a mask are true. PoCL's own all() and any() branch on each lane.
static const char *test_lanes(tfcl_printer *p, const char *function, tfcl_expr mask) {
  const char *lanes = tfcl_value_text(p, mask);
  if (!tfcl_on_cpu(p->k->target) || mask->width < 8) return TEXT("%s(%s)", function, lanes);
  bool is_all = tfcl_equal(function, "all");
  const char *bytes =
      TEXT("as_long%s(convert_char%d(%s))", tfcl_width_suffix(mask->width / 8), mask->width, lanes);
  if (mask->width > 8) bytes = TEXT("(%s.x %c %s.y)", bytes, is_all ? '&' : '|', bytes);
  return TEXT("%s %s", bytes, is_all ? "== -1" : "!= 0");
}

static const char *load_text(tfcl_printer *p, tfcl_expr x) {
  bool gathers = x->in[1]->width > 1;
  const char *text = gathers ? gather_text(p, x) : memory_text(p, x);
  const char *zero = TEXT("(%s)(0)", tfcl_memory_type(p, x->dtype, x->width));
  if (x->count == 3 && x->in[2]->width == 1)
    text = TEXT("%s ? %s : %s", IN(2), text, zero);
  else if (x->count == 3 && !gathers)
    text = TEXT("%s ? %s : %s ? %s : %s", test_lanes(p, "all", x->in[2]), text,
                test_lanes(p, "any", x->in[2]), gather_text(p, x), zero);
  if (x->dtype != TFCL_BOOL) return text;
  return TEXT("convert_int%s(%s) != 0", tfcl_width_suffix(x->width), text);
}

const char *tfcl_store_text(tfcl_printer *p, tfcl_expr x) {
  const char *target = memory_text(p, x);
  if (x->dtype != TFCL_BOOL) return TEXT("%s = %s;", target, IN(2));
  return TEXT("%s = convert_uchar%s((%s) & 1);", target, tfcl_width_suffix(x->width), IN(2));
}

const char *tfcl_definition_text(tfcl_printer *p, tfcl_expr x) {
  // Operands are printed in order, since that numbers the arguments.
  const char **in = TFCL_NEW(p->arena, const char *, x->count + 3);
  for (int i = 0; i < x->count; i++) in[i] = IN(i);
  switch (x->kind) {
    case TFCL_K_CONST:
    case TFCL_K_ARG: return tfcl_leaf_text(p, x);
    case TFCL_K_GROUP: return group_text(p);
    case TFCL_K_ITEM: return "get_local_id(0)";
    case TFCL_K_COUNTER: p->printed->takes_counter = true; return "tfcl_args.counter";
    case TFCL_K_BUFFER:
      if (x->space == TFCL_GLOBAL) return TEXT("p%d", (int)x->imm);
      return TEXT("(%s)&scratch[%d]", tfcl_pointer_type(p, x), (int)x->imm);
    case TFCL_K_OFFSET: return TEXT("&%s[%s]", in[0], in[1]);
    case TFCL_K_SUM: return sum_text(p, x);
    case TFCL_K_PRODUCT: return TEXT("%s * %s", in[0], in[1]);
    case TFCL_K_QUOTIENT:
    case TFCL_K_REMAINDER: return division_text(p, x, in);
    case TFCL_K_IN_BOUNDS: return in_bounds_text(p, x, in);
    case TFCL_K_APPLY:
      return tfcl_primitive_text(p, x->op, x->in[x->count - 1]->dtype, x->dtype,
                                 x->op == TFCL_SELECT ? x->in[0]->width : x->width, in);
    case TFCL_K_FMA:
      return x->callee ? call_text(p, multiplier_function(p, x, x->callee), in)
                       : fma_text(p, x, in);
    case TFCL_K_PACK: return pack_text(p, x);
    case TFCL_K_EXTRACT: return extract_text(p, x);
    case TFCL_K_CALL: return call_text(p, tfcl_custom_function(p, x->callee), in);
    case TFCL_K_LOAD: return load_text(p, x);
    case TFCL_K_SHUFFLE:
      in[1] = TEXT("%d", (int)x->imm);
      return call_text(p, intrinsic_name(p, x->callee, "int", "int x, int distance"), in);
    case TFCL_K_MMA:
      return call_text(
          p, multiplier_function(p, x, &((const tfcl_matrix_unit *)x->callee)->intrinsic), in);
    default: return in[0];  // A variable's initial or current value.
  }
}
