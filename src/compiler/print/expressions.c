// expressions.c: the elementwise primitives in OpenCL C. One pattern serves scalars and vectors:
// $A and $B are the operands, $T is their type and $U the unsigned type of that size.
#include "compiler/print/printer.h"

extern const char tfcl_division_cl[], tfcl_half_cl[], tfcl_math_cl[];

// Signed overflow is undefined in OpenCL C, and division by zero may kill the process.
#define WRAPPING(op) "as_$T(($U)(as_$U($A) " op " as_$U($B)))"
#define NEGATED "as_$T(($U)(($U)(0) - as_$U($A)))"
#define SAFE_DIVISOR "($B == ($T)(0) || $B == ($T)(-1) ? ($T)(1) : $B)"
#define SHIFT_COUNT "($B & ($T)($BITS - 1))"

// A primitive with no pattern here calls the OpenCL built-in function of its name.
static const struct {
  const char *floats;    // For floats, and for other types with no pattern of their own.
  const char *ints;      // For integers.
  const char *uints;     // For unsigned integers and bools, if they differ from signed.
  const char *own_math;  // For float32 in the cpu schedule: a function of math.cl.
} patterns[TFCL_OPCODE_COUNT] = {
    [TFCL_NEG] = {"-$A", NEGATED},
    // Compilers assume that abs() never gets the most negative integer, and NVIDIA's does not wrap
    // a short's negation that max() uses. So this adds the sign bit to the complement.
    [TFCL_ABS] = {"fabs($A)",
                  "as_$T(($U)(as_$U(max($A, ($T)(~$A))) + ($U)(as_$U($A) >> ($U)($BITS - 1))))",
                  "$A"},
    [TFCL_NOT] = {"~$A"},
    [TFCL_EXP] = {.own_math = "tfcl_exp$N($A)"},
    [TFCL_LOG] = {.own_math = "tfcl_log$N($A)"},
    [TFCL_TANH] = {.own_math = "tfcl_tanh$N($A)"},
    [TFCL_ERF] = {.own_math = "tfcl_erf$N($A)"},
    [TFCL_ERFC] = {.own_math = "tfcl_erfc$N($A)"},
    // libclc gives the wrong sign for -INFINITY.
    [TFCL_LGAMMA] = {"fabs($A) == INFINITY ? fabs($A) : lgamma($A)"},
    [TFCL_REPLACE] = {"$B"},
    [TFCL_ADD] = {"$A + $B", WRAPPING("+"), "$A + $B"},
    [TFCL_SUB] = {"$A - $B", WRAPPING("-"), "$A - $B"},
    [TFCL_MUL] = {"$A * $B", WRAPPING("*")},
    [TFCL_DIV] = {"$A / $B",
                  "$B == ($T)(0) ? ($T)(0) : $B == ($T)(-1) ? " NEGATED " : $A / " SAFE_DIVISOR,
                  "$B == ($T)(0) ? ($T)(0) : $A / ($B == ($T)(0) ? ($T)(1) : $B)"},
    [TFCL_REM] = {"fmod($A, $B)", "$B == ($T)(0) ? $A : $A % " SAFE_DIVISOR,
                  "$B == ($T)(0) ? $A : $A % ($B == ($T)(0) ? ($T)(1) : $B)"},
    [TFCL_MAX] = {"($A < $B) | ($B != $B) ? $B : $A", "max($A, $B)"},
    [TFCL_MIN] = {"($B < $A) | ($B != $B) ? $B : $A", "min($A, $B)"},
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

// Whether math.cl replaces the driver's built-in. Its accuracy depends on fma().
static bool has_own_math(const tfcl_target *target, tfcl_opcode op, tfcl_dtype dtype) {
  return dtype == TFCL_F32 && patterns[op].own_math && tfcl_on_cpu(target) && !target->slow_fma;
}

bool tfcl_is_library_call(const tfcl_target *target, tfcl_opcode op, tfcl_dtype dtype) {
  return tfcl_primitives[op].cost > tfcl_primitives[TFCL_SQRT].cost && op != TFCL_REM &&
         !has_own_math(target, op, dtype);
}

static int computed_size(tfcl_dtype dtype) {
  return dtype == TFCL_BOOL ? 4 : tfcl_dtype_size(dtype);
}

static const char *four_lanes_at_a_time(tfcl_printer *p, const char *function, int width) {
  static const char *const lanes[] = {"0123", "4567", "89ab", "cdef"};
  const char *text = "($T)(";
  for (int k = 0; k < width / 4; k++)
    text = TEXT("%s%s%s(($A).s%s, ($B).s%s)", text, k ? ", " : "", function, lanes[k], lanes[k]);
  return TEXT("%s)", text);
}

static const char *choose_pattern(tfcl_printer *p, tfcl_opcode op, tfcl_dtype source,
                                  tfcl_dtype result, int width) {
  // A vector comparison gives, and a vector select takes, a mask as wide as the operands.
  if (op == TFCL_SELECT)
    return width > 1 && computed_size(source) != 4 ? "convert_$MASK($A) ? $B : $C" : "$A ? $B : $C";
  if (op == TFCL_BITCAST) return "as_$RESULT($A)";
  if (op == TFCL_NOT && source == TFCL_BOOL) return "!$A";
  // For AVX-512, LLVM 15 pairs up scalar `&`s of conditions, and miscompiles both to false.
  if (op == TFCL_AND && source == TFCL_BOOL && width == 1) return "$A && $B";
  // For AVX-512, PoCL 3.1 mixes up the lanes of 8 doubles: one with a zero makes pow() wrong in
  // another, and fmod() hang.
  if ((op == TFCL_POW || op == TFCL_REM) && source == TFCL_F64 && width >= 8)
    return four_lanes_at_a_time(p, op == TFCL_POW ? "pow" : "fmod", width);
  if (op == TFCL_CONVERT) {
    if (result == TFCL_BOOL) return "$A != ($T)(0)";
    if (source == TFCL_BOOL) return "convert_$RESULT($A & 1)";
    bool truncates = tfcl_dtype_in(source, TFCL_FLOATS) && !tfcl_dtype_in(result, TFCL_FLOATS);
    return truncates ? "convert_$RESULT_sat($A == $A ? $A : ($T)(0))" : "convert_$RESULT($A)";
  }
  // C would multiply these scalars as ints, which can overflow.
  if (op == TFCL_MUL && width == 1 && computed_size(source) == 2)
    return "as_$T(($U)((uint)as_$U($A) * as_$U($B)))";
  if (source == TFCL_F32 && p->k->target->inexact_division && (op == TFCL_DIV || op == TFCL_SQRT)) {
    tfcl_use_library(p, tfcl_division_cl, width);
    return op == TFCL_DIV ? "tfcl_divide$N($A, $B)" : "tfcl_sqrt$N($A)";
  }
  if (has_own_math(p->k->target, op, source)) {
    tfcl_use_library(p, tfcl_math_cl, width);
    return patterns[op].own_math;
  }
  if (!patterns[op].floats)
    return TEXT("%s($A%s)", tfcl_primitives[op].name,
                tfcl_primitives[op].operands > 1 ? ", $B" : "");
  if (tfcl_dtype_in(source, TFCL_FLOATS) || !patterns[op].ints) return patterns[op].floats;
  return patterns[op].uints && !tfcl_dtype_in(source, TFCL_SIGNED) ? patterns[op].uints
                                                                   : patterns[op].ints;
}

// Wraps `value` in a conversion of half.cl, if `dtype` is a half type. `direction` is from or to.
static const char *convert_half(tfcl_printer *p, const char *direction, tfcl_dtype dtype, int width,
                                const char *value) {
  if (!value || !tfcl_dtype_in(dtype, TFCL_HALVES)) return value;
  tfcl_use_library(p, tfcl_half_cl, width);
  return TEXT("tfcl_%s_%s_%s(%s)", direction, tfcl_dtype_name(dtype), tfcl_width_suffix(width),
              value);
}

static const char *via_float32(tfcl_printer *p, tfcl_opcode op, tfcl_dtype source,
                               tfcl_dtype result, int width, const char *const *in) {
  const char *wide[3] = {0};
  for (int k = 0; k < 2; k++) wide[k] = convert_half(p, "from", source, width, in[k]);
  const char *text =
      tfcl_primitive_text(p, op, tfcl_dtype_in(source, TFCL_HALVES) ? TFCL_F32 : source,
                          tfcl_dtype_in(result, TFCL_HALVES) ? TFCL_F32 : result, width, wide);
  return convert_half(p, "to", result, width, text);
}

const char *tfcl_primitive_text(tfcl_printer *p, tfcl_opcode op, tfcl_dtype source,
                                tfcl_dtype result, int width, const char *const *in) {
  bool moves_bits = op == TFCL_SELECT || op == TFCL_BITCAST || op == TFCL_REPLACE;
  if (!moves_bits && (tfcl_dtype_in(source, TFCL_HALVES) || tfcl_dtype_in(result, TFCL_HALVES)))
    return via_float32(p, op, source, result, width, in);
  int size = computed_size(source);
  const tfcl_binding bindings[] = {{"A", in[0]},
                                   {"B", in[1]},
                                   {"C", in[2]},
                                   {"T", tfcl_value_type(p, source, width)},
                                   {"RESULT", tfcl_value_type(p, result, width)},
                                   {"U", tfcl_value_type(p, tfcl_unsigned_type(size), width)},
                                   {"MASK", tfcl_value_type(p, tfcl_signed_type(size), width)},
                                   {"N", tfcl_width_suffix(width)},
                                   {"BITS", TEXT("%d", 8 * size)},
                                   {0}};
  const char *text = tfcl_substitute(p, choose_pattern(p, op, source, result, width), bindings);
  if (result == TFCL_BOOL && width > 1 && computed_size(source) != 4)
    return TEXT("convert_int%d(%s)", width, text);
  return text;
}
