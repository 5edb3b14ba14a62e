// expressions.c: the elementwise primitives in OpenCL C. One template serves scalars and vectors:
// $A and $B are the operands, $T is their type and $U the unsigned type of that size.
#include "compiler/codegen/emit.h"

// Signed overflow is undefined in OpenCL C, and division by zero may kill the process.
#define WRAPPING(op) "as_$T(($U)(as_$U($A) " op " as_$U($B)))"
#define NEGATED "as_$T(($U)(($U)(0) - as_$U($A)))"
#define SAFE_DIVISOR "($B == ($T)(0) || $B == ($T)(-1) ? ($T)(1) : $B)"
#define SHIFT_COUNT "($B & ($T)($BITS - 1))"

// A primitive with no template here calls the OpenCL built-in function of its name.
static const struct {
  const char *floats;    // For floats, and for other types with no template of their own.
  const char *ints;      // For integers.
  const char *uints;     // For unsigned integers and bools, if they differ from signed.
  const char *own_math;  // For float32 in the cpu schedule: a function of math.cl.
} templates[TFCL_OPCODE_COUNT] = {
    [TFCL_NEG] = {"-$A", NEGATED},
    // Compilers assume that abs() never gets the most negative integer.
    [TFCL_ABS] = {"fabs($A)", "max($A, " NEGATED ")", "$A"},
    [TFCL_NOT] = {"~$A"},
    [TFCL_EXP] = {.own_math = "tfcl_exp$N($A)"},
    [TFCL_LOG] = {.own_math = "tfcl_log$N($A)"},
    [TFCL_TANH] = {.own_math = "tfcl_tanh$N($A)"},
    [TFCL_ERF] = {.own_math = "tfcl_erf$N($A)"},
    [TFCL_ERFC] = {.own_math = "tfcl_erfc$N($A)"},
    // libclc gives the wrong sign for -INFINITY.
    [TFCL_LGAMMA] = {"fabs($A) == INFINITY ? fabs($A) : lgamma($A)"},
    [TFCL_REPLACE] = {"$B"},
    [TFCL_ADD] = {"$A + $B", WRAPPING("+")},
    [TFCL_SUB] = {"$A - $B", WRAPPING("-")},
    [TFCL_MUL] = {"$A * $B", WRAPPING("*")},
    [TFCL_DIV] = {"$A / $B",
                  "$B == ($T)(0) ? ($T)(0) : $B == ($T)(-1) ? " NEGATED " : $A / " SAFE_DIVISOR,
                  "$B == ($T)(0) ? ($T)(0) : $A / ($B == ($T)(0) ? ($T)(1) : $B)"},
    [TFCL_REM] = {"fmod($A, $B)", "$B == ($T)(0) ? $A : $A % " SAFE_DIVISOR,
                  "$B == ($T)(0) ? $A : $A % ($B == ($T)(0) ? ($T)(1) : $B)"},
    [TFCL_MAX] = {"($A < $B) | ($B != $B) ? $B : $A", "$A < $B ? $B : $A"},
    [TFCL_MIN] = {"($B < $A) | ($B != $B) ? $B : $A", "$B < $A ? $B : $A"},
    [TFCL_AND] = {"$A & $B"},
    [TFCL_OR] = {"$A | $B"},
    [TFCL_XOR] = {"$A ^ $B"},
    [TFCL_SHL] = {"as_$T(($U)(as_$U($A) << as_$U(($T)" SHIFT_COUNT ")))"},
    [TFCL_SHR] = {"$A >> " SHIFT_COUNT},
    [TFCL_EQ] = {"$A == $B"},
    [TFCL_NE] = {"$A != $B"},
    [TFCL_LT] = {"$A < $B"},
    [TFCL_LE] = {"$A <= $B"},
};

static int computed_size(tfcl_dtype dtype) {
  return dtype == TFCL_BOOL ? 4 : tfcl_dtype_size(dtype);
}

static const char *choose_template(tfcl_emitter *e, tfcl_opcode op, tfcl_dtype source,
                                   tfcl_dtype result, int width) {
  // A vector comparison gives, and a vector select takes, a mask as wide as the operands.
  if (op == TFCL_SELECT)
    return width > 1 && computed_size(source) != 4 ? "convert_$MASK($A) ? $B : $C" : "$A ? $B : $C";
  if (op == TFCL_BITCAST) return "as_$RESULT($A)";
  if (op == TFCL_NOT && source == TFCL_BOOL) return "!$A";
  // For AVX-512, LLVM 15 pairs up scalar `&`s of conditions, and miscompiles both to false.
  if (op == TFCL_AND && source == TFCL_BOOL && width == 1) return "$A && $B";
  if (op == TFCL_CONVERT) {
    if (result == TFCL_BOOL) return "$A != ($T)(0)";
    if (source == TFCL_BOOL) return "convert_$RESULT($A & 1)";
    bool truncates = tfcl_dtype_in(source, TFCL_FLOATS) && !tfcl_dtype_in(result, TFCL_FLOATS);
    return truncates ? "convert_$RESULT_sat($A == $A ? $A : ($T)(0))" : "convert_$RESULT($A)";
  }
  // C would multiply these scalars as ints, which can overflow.
  if (op == TFCL_MUL && width == 1 && computed_size(source) == 2)
    return "as_$T(($U)((uint)as_$U($A) * as_$U($B)))";
  if (source == TFCL_F32 && e->target->inexact_division && (op == TFCL_DIV || op == TFCL_SQRT)) {
    e->needs.math_widths |= width;
    return op == TFCL_DIV ? "tfcl_divide$N($A, $B)" : "tfcl_sqrt$N($A)";
  }
  if (source == TFCL_F32 && templates[op].own_math && tfcl_uses_own_math(e->target)) {
    e->needs.math_widths |= width;
    return templates[op].own_math;
  }
  if (!templates[op].floats)
    return tfcl_format(e->arena, "%s($A%s)", tfcl_primitives[op].name,
                       tfcl_primitives[op].operands > 1 ? ", $B" : "");
  if (tfcl_dtype_in(source, TFCL_FLOATS) || !templates[op].ints) return templates[op].floats;
  return templates[op].uints && !tfcl_dtype_in(source, TFCL_SIGNED) ? templates[op].uints
                                                                    : templates[op].ints;
}

// Wraps `value` in a conversion of half.cl, if `dtype` is a half type. `direction` is from or to.
static const char *convert_half(tfcl_emitter *e, const char *direction, tfcl_dtype dtype, int width,
                                const char *value) {
  if (!value || !tfcl_dtype_in(dtype, TFCL_HALVES)) return value;
  e->needs.half_widths |= width;
  return tfcl_format(e->arena, "tfcl_%s_%s_%s(%s)", direction, tfcl_dtype_name(dtype),
                     tfcl_width_suffix(e, width), value);
}

static const char *via_float32(tfcl_emitter *e, tfcl_opcode op, tfcl_dtype source,
                               tfcl_dtype result, int width, const char *const *in) {
  const char *wide[3] = {0};
  for (int k = 0; k < 2; k++) wide[k] = convert_half(e, "from", source, width, in[k]);
  const char *text =
      tfcl_expression_text(e, op, tfcl_dtype_in(source, TFCL_HALVES) ? TFCL_F32 : source,
                           tfcl_dtype_in(result, TFCL_HALVES) ? TFCL_F32 : result, width, wide);
  return convert_half(e, "to", result, width, text);
}

const char *tfcl_expression_text(tfcl_emitter *e, tfcl_opcode op, tfcl_dtype source,
                                 tfcl_dtype result, int width, const char *const *in) {
  bool moves_bits = op == TFCL_SELECT || op == TFCL_BITCAST || op == TFCL_REPLACE;
  if (!moves_bits && (tfcl_dtype_in(source, TFCL_HALVES) || tfcl_dtype_in(result, TFCL_HALVES)))
    return via_float32(e, op, source, result, width, in);
  const char *text = TFCL_EXPAND(
      e, choose_template(e, op, source, result, width), {"A", in[0]}, {"B", in[1]}, {"C", in[2]},
      {"T", tfcl_cl_type(e, source, width)}, {"RESULT", tfcl_cl_type(e, result, width)},
      {"U", tfcl_cl_type(e, tfcl_unsigned_type(computed_size(source)), width)},
      {"MASK", tfcl_cl_type(e, tfcl_signed_type(computed_size(source)), width)},
      {"N", tfcl_width_suffix(e, width)}, TFCL_NUMBER(BITS, 8L * computed_size(source)));
  if (result == TFCL_BOOL && width > 1 && computed_size(source) != 4)
    return tfcl_format(e->arena, "convert_int%d(%s)", width, text);
  return text;
}

const char *tfcl_combine(tfcl_emitter *e, tfcl_opcode op, tfcl_dtype dtype, int width,
                         const char *first, const char *second) {
  return tfcl_expression_text(e, op, dtype, dtype, width, (const char *[]){first, second, NULL});
}
