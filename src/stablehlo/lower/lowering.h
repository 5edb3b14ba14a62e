// lowering.h: what the formulas for StableHLO's ops share. They follow the public specification.
//
// A formula need not check that its results have the types in the text; its caller does. Like a
// formula for TensorFlow, it leaves errors in the builder.
#pragma once

#include "ops/lib/window.h"
#include "stablehlo/syntax.h"

// One run of an op.
typedef struct {
  tfcl_args args;  // Without `def`. Its `out` is for the results after the first.
  const tfcl_hlo_op *op;
  const tfcl_tensor *types;  // Of the results.
  struct tfcl_hlo_walk *walk;
} tfcl_hlo_use;

enum {
  TFCL_HLO_ANY = -1,
  // Halves come as float32, and results are converted to the types in the text.
  TFCL_HLO_UPCASTS = 1,
  TFCL_HLO_SAME_OPERANDS = 2,     // The operands have one type and one shape.
  TFCL_HLO_SAME_RESULT_TYPE = 4,  // The result has the element type of the last operand.
  TFCL_HLO_ARITHMETIC = TFCL_HLO_UPCASTS | TFCL_HLO_SAME_OPERANDS | TFCL_HLO_SAME_RESULT_TYPE,
};

typedef struct tfcl_hlo_def {
  const char *name;
  tfcl_value (*lower)(tfcl_builder *b, const tfcl_hlo_use *u);
  int operands, results, regions;  // How many, or TFCL_HLO_ANY.
  uint32_t flags;
  // For a formula that serves several ops: a number such as an opcode, and a name such as that of
  // one of TensorFlow's ops.
  int variant;
  const char *tf_op;
} tfcl_hlo_def;

// lower.c: runs regions.

// Returns its results. After an error there are none.
typedef TFCL_LIST(tfcl_value) tfcl_values;
tfcl_values tfcl_hlo_run(struct tfcl_hlo_walk *walk, const tfcl_hlo_region *region,
                         const tfcl_value *arguments, int count);

// Counts one more turn of the op against the limits, and returns whether all is well.
bool tfcl_hlo_may_repeat(const tfcl_hlo_use *u);

// Null after an error.
const tfcl_hlo_region *tfcl_hlo_function(struct tfcl_hlo_walk *walk, const char *name);

void tfcl_hlo_expect(struct tfcl_hlo_walk *walk, tfcl_expectation expectation);

// A region on scalars, such as a reducer or a comparator, as a graph of its own.
typedef struct {
  tfcl_builder b;  // Its parameters are the arguments, and then the captured values.
  int arguments;
  tfcl_values results;
  tfcl_values captured;  // Scalars from around the region.
} tfcl_scalar_function;

// The op's region `index`, which must take `arguments` and give `results`. Null after an error.
tfcl_scalar_function *tfcl_hlo_trace(const tfcl_hlo_use *u, int index, int arguments, int results);

// scalars.c: what can be done with those.

// For each node of `f`: its value in `b` for these arguments, element by element. An argument may
// be null, and so is then all that depends on it.
tfcl_value *tfcl_hlo_substitute(tfcl_builder *b, const tfcl_scalar_function *f,
                                const tfcl_value *arguments);

// The same for its results.
tfcl_value *tfcl_hlo_apply(tfcl_builder *b, const tfcl_scalar_function *f,
                           const tfcl_value *arguments);

// The binary primitive that result `k` is of arguments k and k + half, or else TFCL_PARAM.
tfcl_opcode tfcl_hlo_combiner(const tfcl_scalar_function *f, int k);

// operands.c: attributes and operands, with checks. After an error the answers are harmless.

// `count` 32-bit integers of `least` or more. If it is absent, each is `absent`, unless that is too
// small.
const int64_t *tfcl_hlo_numbers(tfcl_builder *b, const tfcl_hlo_use *u, const char *name,
                                int64_t count, int64_t least, int64_t absent);

// One that must be there, from 0 to below `limit`.
int64_t tfcl_hlo_number(tfcl_builder *b, const tfcl_hlo_use *u, const char *name, int64_t limit);

// Axes below `rank`. They are added to the set `*seen`, which must not have them yet.
tfcl_int_list tfcl_hlo_axes(tfcl_builder *b, const tfcl_hlo_use *u, const char *name, int64_t rank,
                            uint32_t *seen);

// Integers of any type, as int64s from `low`, which is at most 0, to `high`.
tfcl_value tfcl_hlo_clamped(tfcl_builder *b, tfcl_value x, int64_t low, int64_t high);

// The first result of one of TensorFlow's ops that has no attributes.
tfcl_value tfcl_hlo_call_tf_op(tfcl_builder *b, const char *op, tfcl_value *in, int count);

// A slide for each of `count` axes, from the op's `window_strides`, `padding` and two dilations.
void tfcl_hlo_window_dims(tfcl_builder *b, const tfcl_hlo_use *u, const char *spread,
                          const char *dilation, int count, const int64_t *inputs,
                          const int64_t *sizes, tfcl_window_dim *slides);

// bits.c: signed integers that are ordered as IEEE 754's total order has the floats.
tfcl_value tfcl_hlo_total_order(tfcl_builder *b, tfcl_value x);
