// lowering.h: shared by the formulas for StableHLO ops, which follow the public specification.
// The walker checks a formula's results against the declared types. As for TensorFlow ops, errors
// go to the builder; a formula may then return null.
#pragma once

#include "ops/lib/window.h"
#include "stablehlo/syntax.h"

// The arguments of a formula: one op, at one point of the walk over the module.
typedef struct {
  tfcl_args args;  // `def` is null. The formula returns result 0, and stores the others in `out`.
  const tfcl_hlo_op *op;
  const tfcl_hlo_type *types;  // The declared result types.
  struct tfcl_hlo_walk *walk;
} tfcl_hlo_ctx;

enum {
  TFCL_HLO_ANY = -1,
  // Half types are upcast to float32, and results converted back to the declared types.
  TFCL_HLO_UPCASTS = 1,
  TFCL_HLO_SAME_OPERANDS = 2,     // All operands have the same element type and shape.
  TFCL_HLO_SAME_RESULT_TYPE = 4,  // The result has the element type of the last operand.
  TFCL_HLO_ARITHMETIC = TFCL_HLO_UPCASTS | TFCL_HLO_SAME_OPERANDS | TFCL_HLO_SAME_RESULT_TYPE,

  // How the op takes complex numbers. Without one of these it does not.
  TFCL_HLO_COMPLEX = 8,    // The formula handles both parts: see tfcl_complex_input().
  TFCL_HLO_BY_PARTS = 16,  // It is called on the real parts, and then on the imaginary ones.
  TFCL_HLO_BILINEAR = 32,  // It is called on each pair of parts of its two operands.
  // It takes any number of values, and gets each complex one as two. So do its regions.
  TFCL_HLO_EXPANDS = 64,
};

typedef struct tfcl_hlo_def {
  const char *name;
  tfcl_value (*lower)(tfcl_builder *b, const tfcl_hlo_ctx *ctx);
  int operands, results, regions;  // The required counts, or TFCL_HLO_ANY.
  uint32_t flags;
  // These select the op, if the formula serves several: an opcode, say, and the name of the
  // equivalent TensorFlow op (for calls, of the attribute that holds the callee).
  int variant;
  const char *tf_op;
} tfcl_hlo_def;

// walk.c: inlining and tracing regions.

// Lowers a region on these arguments. Returns its results, or an empty list after an error. In
// both, a complex value is two.
tfcl_values tfcl_hlo_inline(struct tfcl_hlo_walk *walk, const tfcl_hlo_region *region,
                            const tfcl_value *arguments, int count);

// Counts one iteration against the module's size limits. Returns false after any error.
bool tfcl_hlo_charge_step(const tfcl_hlo_ctx *ctx);

// Returns null, with an error, if the module has no such function.
const tfcl_hlo_region *tfcl_hlo_find_function(struct tfcl_hlo_walk *walk, const char *name);

void tfcl_hlo_add_expectation(struct tfcl_hlo_walk *walk, tfcl_complex actual,
                              tfcl_complex expected, bool exact);

// Removes the expectations on values inside the innermost loop. Returns whether there were any.
bool tfcl_hlo_drop_expectations(struct tfcl_hlo_walk *walk);

// Whether the walk is inside a region on scalars, which can have no control flow.
bool tfcl_hlo_is_tracing(const struct tfcl_hlo_walk *walk);

// A region on scalars, such as a reducer or a comparator, traced into a separate graph.
typedef struct {
  tfcl_builder b;  // Its parameters are the arguments, and then the captured values.
  int arguments;
  tfcl_values results;
  tfcl_values captured;  // Scalars defined outside the region.
} tfcl_scalar_fn;

// Traces the op's region `index`, and checks its argument and result counts. Null after an error.
tfcl_scalar_fn *tfcl_hlo_trace(const tfcl_hlo_ctx *ctx, int index, int arguments, int results);

// parts.c: complex numbers.

// Lists each real part, followed by its imaginary part if it has one.
tfcl_values tfcl_hlo_expand(tfcl_arena *arena, const tfcl_complex *pairs, int count);

// Calls the op's formula on `in`, and leaves the results in the context's `out` and `imag_out`.
void tfcl_hlo_call_formula(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const tfcl_complex *in);

// scalars.c: applying and matching scalar functions.

// Copies `f` into `b`, elementwise on the arguments, and returns the copy of each node, by id. An
// argument may be null, and then so is every node that depends on it.
tfcl_value *tfcl_hlo_substitute(tfcl_builder *b, const tfcl_scalar_fn *f,
                                const tfcl_value *arguments);

// Like tfcl_hlo_substitute(), but returns only the results.
tfcl_value *tfcl_hlo_apply(tfcl_builder *b, const tfcl_scalar_fn *f, const tfcl_value *arguments);

// If result `k` is one binary primitive on arguments k and k + n / 2, returns it; else TFCL_PARAM.
tfcl_opcode tfcl_hlo_combiner(const tfcl_scalar_fn *f, int k);

// operands.c: validated attributes and operands. After an error these return safe placeholders.

// Reads `count` integers in [min, TFCL_HLO_MAX_ELEMENTS]. If the attribute is missing, each is
// `fallback`; a `fallback` below `min` makes the attribute required.
const int64_t *tfcl_hlo_ints(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name,
                             int64_t count, int64_t min, int64_t fallback);

// Reads a required integer in [0, limit).
int64_t tfcl_hlo_index(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name, int64_t limit);

// Reads axes in [0, rank), and adds them to the mask `*seen`, which must not contain them yet.
tfcl_int_list tfcl_hlo_axes(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *name,
                            int64_t rank, uint32_t *seen);

// The length of an axis whose elements are moved `dilation` apart.
int64_t tfcl_hlo_dilated(tfcl_builder *b, int64_t size, int64_t dilation);

bool tfcl_hlo_require_types(tfcl_builder *b, tfcl_value x, uint32_t types);

// Converts integers of any type to int64, clamped to [low, high]. `low` must not be positive.
tfcl_value tfcl_hlo_clamp_index(tfcl_builder *b, tfcl_value x, int64_t low, int64_t high);

// The formula for an op that is the same as its `tf_op`, which has no attributes and one output.
tfcl_value tfcl_hlo_via_tf_op(tfcl_builder *b, const tfcl_hlo_ctx *ctx);

// Fills `count` window dimensions from `window_strides`, `padding`, and the two named dilations.
void tfcl_hlo_window_dims(tfcl_builder *b, const tfcl_hlo_ctx *ctx, const char *base_attr,
                          const char *window_attr, int count, const int64_t *inputs,
                          const int64_t *sizes, tfcl_window_dim *dims);

// bits.c: maps floats to signed integers that compare as in IEEE 754's totalOrder.
tfcl_value tfcl_hlo_total_order(tfcl_builder *b, tfcl_value x);
