// ir.h: the primitives that every op is lowered to, and graphs of them.
//
// A node is an immutable tensor value of known type and shape. Node ids follow creation order,
// which is a topological order. The graph's arena owns everything.
//
// A loop's body and a case's branches lie in the same graph as all else: see control.h.
#pragma once

#include "base/map.h"
#include "ir/custom.h"

typedef enum {
  TFCL_PARAM,
  TFCL_CONST,
  TFCL_IOTA,  // Each element's index along `axis`.

  // Views, which compile to index arithmetic.
  TFCL_RESHAPE,
  TFCL_VIEW,  // Broadcast, transpose, slice, reverse and sliding windows: see tfcl_view_attrs.
  // (x, start): a slice along `axis` from the integer scalar `start`, clamped to lie inside x.
  TFCL_DYNAMIC_SLICE,
  TFCL_PAD,  // (x, fill): see tfcl_pad_attrs. `fill` is a scalar.

  // (x, indices): element i of the result is x at i, with i[axis] replaced by indices[i], clamped.
  TFCL_GATHER,
  // (x, update, start): x with a box of it replaced. The box spans all axes after `axis`. The
  // integer scalar `start` is its row-major position in the others, clamped so that it ends inside
  // x.
  TFCL_UPDATE_SLICE,
  // Reduces `axes` with `combiner`, and drops them.
  TFCL_REDUCE,
  // (lhs [batch.., M.., K..], rhs [batch.., K.., N..]) -> [batch.., M.., N..]. With a
  // sliding-window view as `lhs`, this is a convolution. Half operands give float32.
  TFCL_DOT,
  // (x, replacement, condition): the replacement if the bool scalar holds, and otherwise x. It is
  // for rare cases: the device always computes x, and the replacement only when it is selected.
  TFCL_CONDITIONAL,
  // [outer, length, inner]: the inclusive scan along the middle axis. If it is split, a second
  // operand [1, splits, outer * inner] has the scan's values at the end of each split.
  TFCL_SCAN,
  // (x [rows, width], indices int64 [n], updates [n, width]): combines each row of updates into the
  // row of x that its index names, in order. Indices out of range are skipped. The combiner is any
  // binary primitive but a comparison.
  TFCL_SCATTER,
  // uint64 [lines, length]: sorts each run of each line. An entry's high word is its key. Its low
  // word is its first position in the line, so a stable sort by keys gives the same result.
  TFCL_SORT,
  // (key uint64 [1], counter uint64 [2]) -> uint32: the Philox4x32-10 stream. With a `spacing` the
  // result is a matrix, each row of which starts that many counters after the one before.
  TFCL_RANDOM,

  // (condition, if true, if false): the bool scalar selects one, and the other is not computed.
  TFCL_CASE,
  // (limit, initial values, next values): a loop. It runs while its counter is below the int64
  // scalar `limit`, and its first carried value, a bool scalar, is true. Both lists are TUPLEs.
  TFCL_WHILE,
  TFCL_COUNTER,  // The int64 number of iterations that the loop at `depth` has finished.
  TFCL_CARRIED,  // The value number `index` that it carries into the current iteration.
  TFCL_TUPLE,    // (last value, TUPLE of those before it). `index` counts the latter.
  TFCL_GET,      // (WHILE): the final value number `index`. Or (CALL): that output.
  // (TUPLE): a loop or a case that the compiler has outlined. Its GET nodes follow it, in order.
  TFCL_CALL,

  // Winograd's input and output transforms for a 3x3 convolution: see winograd.h.
  TFCL_TO_WINOGRAD,    // [images, height, width, channels] -> [points * points, tiles, channels].
  TFCL_FROM_WINOGRAD,  // The transpose of that.
  // Both transforms and the matmuls, fused. The interpreter cannot run it. The attributes are those
  // of the image's transform. Forward: (image, filter [3, 3, channels, filters]) -> output, where
  // either operand may be transformed already. Filter gradient: (image, output gradient) ->
  // [splits, 3, 3, channels, filters], to be summed over the splits.
  TFCL_WINOGRAD_CONV,

  // Only in the body of a block kernel: see block.h.
  TFCL_PROGRAM_ID,  // The int32 position of the current tile along `axis` of the grid.
  TFCL_SIZE,        // An int32 scalar that with dynamic shapes is an argument of the kernel.
  // (tensor, an int32 start for each of its axes): a tile of the tensor, with zeros outside it. A
  // start is a scalar, or has the tile's shape. See tfcl_load_attrs.
  TFCL_LOAD,

  // A user's source, which the interpreter cannot run, or a block kernel. It has an operand for
  // each of its inputs.
  TFCL_KERNEL,  // One launch. It has no value of its own; its OUTPUT nodes follow it, in order.
  TFCL_OUTPUT,  // (kernel): an output or a scratch buffer.
  TFCL_CUSTOM,  // One output of elementwise source, on operands of one shape.

  // Elementwise, on operands of one shape. Conversions to a half type go through float32.
  TFCL_CONVERT,  // Floats to integers: towards zero, saturating, and NaN gives 0.
  TFCL_BITCAST,  // Between types of one size.
  TFCL_NEG,
  TFCL_ABS,
  TFCL_NOT,
  TFCL_FLOOR,
  TFCL_CEIL,
  TFCL_RINT,
  TFCL_SQRT,
  TFCL_EXP,
  TFCL_EXPM1,
  TFCL_LOG,
  TFCL_LOG1P,
  TFCL_TANH,
  TFCL_ERF,
  TFCL_ERFC,
  TFCL_SIN,
  TFCL_COS,
  TFCL_TAN,
  TFCL_ASIN,
  TFCL_ACOS,
  TFCL_ATAN,
  TFCL_SINH,
  TFCL_COSH,
  TFCL_ASINH,
  TFCL_ACOSH,
  TFCL_ATANH,
  TFCL_LGAMMA,
  TFCL_POPCOUNT,
  TFCL_REPLACE,  // The second operand.
  TFCL_ATAN2,
  TFCL_ADD,  // Integers wrap.
  TFCL_SUB,
  TFCL_MUL,
  TFCL_DIV,  // Integers: towards zero, and x / 0 is 0.
  TFCL_REM,  // Has the sign of the dividend. Integers: x % 0 is x.
  TFCL_POW,
  TFCL_MAX,  // Propagates NaN.
  TFCL_MIN,
  TFCL_AND,
  TFCL_OR,
  TFCL_XOR,
  TFCL_SHL,  // Shift counts are taken modulo the width.
  TFCL_SHR,
  TFCL_EQ,
  TFCL_NE,
  TFCL_LT,
  TFCL_LE,
  TFCL_SELECT,  // (condition, if true, if false).
  TFCL_OPCODE_COUNT,
} tfcl_opcode;

typedef enum {
  TFCL_IS_VIEW = 1 << 0,
  TFCL_IS_ELEMENTWISE = 1 << 1,
  TFCL_IS_COMPARISON = 1 << 2,
  TFCL_IS_COMBINER = 1 << 3,   // REDUCE and SCAN may combine with it.
  TFCL_IS_CUSTOM = 1 << 4,     // It refers to a user's source.
  TFCL_IS_UNFUSIBLE = 1 << 5,  // It has a kernel to itself. Only a SCATTER inlines any operand.
  TFCL_IS_CONTROL = 1 << 6,    // It is part of a loop's or a call's structure.
  TFCL_IS_IN_BLOCK = 1 << 7,   // It has a meaning only in a block kernel.
} tfcl_trait;

typedef struct {
  const char *name;
  int operands;
  uint32_t types;  // The dtypes allowed for the last operand.
  int cost;        // Rough instructions per element, for the fusion pass.
  uint32_t traits;
} tfcl_primitive;

extern const tfcl_primitive tfcl_primitives[TFCL_OPCODE_COUNT];

static inline bool tfcl_has(tfcl_opcode op, tfcl_trait t) { return tfcl_primitives[op].traits & t; }
static inline bool tfcl_is_view(tfcl_opcode op) { return tfcl_has(op, TFCL_IS_VIEW); }
static inline bool tfcl_is_elementwise(tfcl_opcode op) { return tfcl_has(op, TFCL_IS_ELEMENTWISE); }
static inline bool tfcl_is_comparison(tfcl_opcode op) { return tfcl_has(op, TFCL_IS_COMPARISON); }
static inline bool tfcl_is_combiner(tfcl_opcode op) { return tfcl_has(op, TFCL_IS_COMBINER); }
static inline bool tfcl_is_custom(tfcl_opcode op) { return tfcl_has(op, TFCL_IS_CUSTOM); }

static inline bool tfcl_is_control(tfcl_opcode op) { return tfcl_has(op, TFCL_IS_CONTROL); }

// A strided view. The operand is read from `start`, and each step along the result's axis d moves
// by step[d] along the operand's axis[d], or broadcasts if that is -1. Two result axes on one
// operand axis make a sliding window.
typedef struct {
  int64_t axis[TFCL_MAX_RANK], step[TFCL_MAX_RANK], start[TFCL_MAX_RANK];
} tfcl_view_attrs;

// The operand's element i lands at low + i * (1 + interior); what lands outside is dropped. The
// mask `axes` has every axis that changes. It may have more, so that a kernel's text does not
// depend on whether some amount happens to be zero.
typedef struct {
  int64_t low[TFCL_MAX_RANK], interior[TFCL_MAX_RANK], axes;
} tfcl_pad_attrs;

// Each step along the tile's axis d adds 1 to the start of the tensor's axis[d], unless that is -1.
typedef struct {
  int64_t axis[TFCL_MAX_RANK], starts;
} tfcl_load_attrs;

// What is known of a SCATTER's indices. Those that are out of range do not count as duplicates.
typedef enum { TFCL_ANY_DUPLICATES, TFCL_ADJACENT_DUPLICATES, TFCL_NO_DUPLICATES } tfcl_duplicates;

// For REDUCE, DOT, SCAN and SCATTER.
typedef struct {
  tfcl_opcode combiner;    // REDUCE and SCAN: ADD, MUL, MAX, MIN, AND or OR. DOT: ADD.
  uint32_t axes;           // REDUCE: the reduced axes, as a bit mask.
  int batch, contracting;  // DOT: how many axes of each kind.
  // REDUCE and DOT: if not 0, a split reduction (split-K). The reduced elements are taken in
  // row-major order, this many per split, and the result has a new first axis over the splits.
  int64_t split_size;
  // DOT: if not 0, there is no batch, and `rhs` is prepacked as [ceil(N / panel), K, panel].
  int64_t panel;
  // DOT: if not 0, each operand's element has the bits of this many values, and adds all their
  // products: 2 bfloat16 values, or 4 bytes, whose sums have the bits of an int32.
  int64_t packed;
  int64_t duplicates;  // SCATTER: a tfcl_duplicates.
} tfcl_reduction_attrs;

typedef struct {
  int64_t run;     // The length of the runs. A line's last may be shorter.
  int64_t merges;  // Whether each half of a run is sorted already.
} tfcl_sort_attrs;

typedef struct {
  int64_t points;    // The side of a transformed tile: the number of interpolation points.
  int64_t side;      // The side of the image tile that it is made from.
  int64_t low[2];    // Implicit zero padding above and to the left of the image.
  int64_t count[2];  // Tiles down and across an image.
} tfcl_winograd_attrs;

typedef struct {
  int64_t depth;    // How many loops enclose the loop.
  int64_t index;    // For a CALL, its number in its graph.
  int64_t outputs;  // Of a CALL.
} tfcl_control_attrs;

// Nodes are deduplicated by comparing their bytes, so unused bytes must be zero.
typedef struct tfcl_node {
  tfcl_opcode op;
  tfcl_dtype dtype;
  tfcl_shape shape;
  tfcl_value in[TFCL_MAX_INPUTS];
  union {
    tfcl_view_attrs view;  // First and largest: an initializer without attributes zeroes it all.
    tfcl_pad_attrs pad;
    tfcl_reduction_attrs reduction;
    tfcl_sort_attrs sort;
    tfcl_winograd_attrs winograd;
    tfcl_control_attrs control;
    tfcl_load_attrs load;
    int64_t param, axis, size;
    int64_t barrier;  // REPLACE: see tfcl_barrier().
    struct {
      int64_t spacing;
      int64_t inlined;  // The compiler makes the bits in each kernel that uses them.
    } random;
    struct {
      const void *data;  // Null if every element is `splat`.
      tfcl_scalar splat;
      int64_t undefined;  // Whether any other elements would do as well.
    } constant;
    struct {
      const tfcl_custom *source;
      int64_t output;
    } custom;
  };
  int64_t id;
  uint64_t loops;  // The loops in whose iterations it may differ, as a bit mask over depths.
} tfcl_node;

typedef TFCL_LIST(tfcl_value) tfcl_values;

static inline int tfcl_operands(tfcl_value x) {
  bool variadic = x->op == TFCL_KERNEL || x->op == TFCL_CUSTOM;
  if (x->op == TFCL_SCAN && x->reduction.split_size) return 2;
  if (x->op == TFCL_TUPLE && x->control.index) return 2;
  if (x->op == TFCL_CALL && !x->in[0]) return 0;
  if (x->op == TFCL_LOAD) return 1 + (int)x->load.starts;
  return variadic ? x->custom.source->inputs.count : tfcl_primitives[x->op].operands;
}

static inline int64_t tfcl_size(tfcl_value x) { return tfcl_elements(&x->shape); }
static inline int64_t tfcl_bytes_of(tfcl_value x) { return tfcl_bytes(x->dtype, &x->shape); }
static inline bool tfcl_is_splat(tfcl_value x) { return x->op == TFCL_CONST && !x->constant.data; }

static inline int64_t tfcl_barrier_of(tfcl_value x) {
  return x->op == TFCL_REPLACE ? x->barrier : 0;
}

static inline bool tfcl_same_type(tfcl_value x, tfcl_value y) {
  return x->dtype == y->dtype && tfcl_same_shape(&x->shape, &y->shape);
}

// Whether `x` is a view whose last axis is not that of its operand.
static inline bool tfcl_is_transposed(tfcl_value x) {
  return x->op == TFCL_VIEW && x->shape.rank &&
         x->view.axis[x->shape.rank - 1] != x->in[0]->shape.rank - 1;
}

// Whether `x` is a SELECT of its first value before a seam along an axis, and of its second after,
// as a concatenation is.
static inline bool tfcl_find_seam(tfcl_value x, int64_t *axis, int64_t *seam) {
  tfcl_value test = x->op == TFCL_SELECT ? x->in[0] : NULL;
  if (!test || test->op != TFCL_LT || test->in[0]->op != TFCL_IOTA || !tfcl_is_splat(test->in[1]))
    return false;
  *axis = test->in[0]->axis, *seam = test->in[1]->constant.splat.i;
  return true;
}

// The position in its operand that an element of a VIEW or a PAD comes from, or -1 for padding.
int64_t tfcl_source_position(tfcl_value x, int64_t position);

// If `x` only views or widens 8-bit integers: the greatest magnitude of their type. Otherwise 0.
// Every float type holds those exactly.
int64_t tfcl_byte_magnitude(tfcl_value x);

// For an UPDATE_SLICE: how far apart its starts are in elements, and the greatest start.
int64_t tfcl_update_stride(tfcl_value x);
int64_t tfcl_last_update_start(tfcl_value x);

// How many elements a REDUCE or DOT reduces per result element (K), over all splits.
int64_t tfcl_reduction_length(tfcl_value x);

// For a DOT: the first N axis of its result, and the products of its M axes and of its N axes.
int64_t tfcl_dot_first_n_axis(tfcl_value x);
int64_t tfcl_dot_m(tfcl_value x);
int64_t tfcl_dot_n(tfcl_value x);

typedef struct {
  tfcl_value value;
  bool on_host;
  // Whether later calls are expected to pass the same contents.
  enum { TFCL_MAY_CHANGE, TFCL_READ_ONLY_VARIABLE, TFCL_GUARANTEED } constant;
} tfcl_param;

typedef enum {
  TFCL_TO_DEVICE,  // A buffer of its own.
  TFCL_TO_HOST,
  TFCL_TO_PARAM,  // Overwrites a device parameter: a variable's new value.
} tfcl_destination;

typedef struct {
  tfcl_value value;
  tfcl_destination to;
  int param;
} tfcl_result;

typedef struct {
  TFCL_LIST(tfcl_value) nodes;
  TFCL_LIST(const char *) origins;  // Per node: the source op that first created it, or null.
  TFCL_LIST(tfcl_param) params;
  TFCL_LIST(tfcl_result) results;
  // If not null, a bool scalar computed from host parameters. The graph is valid only if it holds.
  tfcl_value guard;
} tfcl_graph;

// One configuration of a block kernel: see block.h.
typedef struct tfcl_tile_program {
  tfcl_graph body;  // It has a parameter for each input, and gives a tile of each output.
  tfcl_shape grid;  // How many tiles there are along the first axes of every output.
} tfcl_tile_program;

// Extends `needed`, a flag per node, to all transitive operands, and to all outputs of a KERNEL or
// a CALL.
void tfcl_mark_operands(const tfcl_graph *graph, bool *needed);

tfcl_values tfcl_tuple_values(tfcl_arena *arena, tfcl_value tuple);

// Checks types, shapes and attributes against the rules above.
tfcl_status tfcl_verify_node(tfcl_arena *scratch, tfcl_value x);
tfcl_status tfcl_verify(tfcl_arena *scratch, const tfcl_graph *graph);

// "float32[2,3]".
const char *tfcl_type_text(tfcl_arena *arena, tfcl_value x);
const char *tfcl_scalar_text(tfcl_arena *arena, tfcl_dtype dtype, tfcl_scalar value);

// Hashes everything but the origins.
tfcl_fingerprint tfcl_graph_fingerprint(tfcl_arena *scratch, const tfcl_graph *graph);

// A line per node, then the results.
const char *tfcl_graph_text(tfcl_arena *arena, const tfcl_graph *graph);
