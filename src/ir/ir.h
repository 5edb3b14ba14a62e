// ir.h: the primitives that every op is written in, and graphs of them.
//
// A node is an immutable tensor value of known type and shape. Nodes are numbered in the order
// they were made, so operands come before their users. The graph's arena owns everything.
#pragma once

#include "base/map.h"
#include "ir/custom.h"

typedef enum {
  TFCL_PARAM,
  TFCL_CONST,
  TFCL_IOTA,  // Each element's index along `axis`.

  // Views: no arithmetic but on indices.
  TFCL_RESHAPE,
  TFCL_VIEW,  // Broadcast, transpose, slice, reverse and sliding windows: see tfcl_view_attrs.
  // (x, start): the part of x along `axis` from the integer scalar `start`, moved to lie inside x.
  TFCL_SLICE,
  TFCL_PAD,  // (x, fill): see tfcl_pad_attrs. `fill` is a scalar.

  // (x, indices): element i of the result is x at i, with i[axis] replaced by indices[i], clamped.
  TFCL_GATHER,
  // Folds `axes` with `combiner`, and drops them.
  TFCL_REDUCE,
  // (lhs [batch.., rows.., depth..], rhs [batch.., depth.., columns..]) -> [batch.., rows..,
  // columns..]. With a sliding-window view as `lhs`, this is a convolution.
  TFCL_DOT,
  // (x, replacement, condition): the replacement if the bool scalar holds, and else x. It is for
  // rare cases: the device computes x always, and the replacement only when that is needed.
  TFCL_CONDITIONAL,
  // [outer, length, inner]: the inclusive running fold along the middle axis.
  TFCL_SCAN,
  // (x [rows, width], indices int64 [n], updates [n, width]): folds each row of updates into the
  // row of x that its index names, in order. Indices out of range are skipped. The combiner is any
  // binary primitive but a comparison.
  TFCL_SCATTER,
  // (order int32 [lines, runs, width], keys [lines, length]): one step of a stable sort. Each run
  // lists positions in its line by rising key, and then `length` as padding. The result
  // [lines, (runs + 1) / 2, kept] has the first entries of each two neighbouring runs, merged.
  TFCL_MERGE,
  // (key uint64 [1], counter uint64 [2]) -> uint32: the Philox4x32-10 stream. With a `spacing` the
  // result is a matrix, each row of which starts that many counters after the one before.
  TFCL_RANDOM,

  // The two halves of Winograd's method for a 3x3 convolution: see winograd.h.
  TFCL_TO_WINOGRAD,    // [images, height, width, channels] -> [points * points, tiles, channels].
  TFCL_FROM_WINOGRAD,  // The transpose of that.
  // All of that method in one, which the interpreter cannot run; `tile` is that of the image.
  // (image, filter [3, 3, channels, filters]) -> the convolution. Either may be given as its tiles.
  // (image, the convolution's gradient) -> [chunks, 3, 3, channels, filters], whose sum over the
  // chunks is the filter's gradient.
  TFCL_WINOGRAD_CONV,

  // A user's source, which the interpreter cannot run. It has an operand for each of its inputs.
  TFCL_KERNEL,  // One launch. Its value means nothing; the next nodes are its OUTPUTs, in order.
  TFCL_OUTPUT,  // (kernel): an output or a scratch buffer.
  TFCL_CUSTOM,  // One output of elementwise source, on operands of one shape.

  // Elementwise, on operands of one shape. Conversions to a half type go by way of float32.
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
  TFCL_MAX,  // NaN wins.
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

typedef struct {
  const char *name;
  int operands;
  uint32_t types;  // What the last operand may be.
  int cost;        // Rough instructions per element, for the fusion pass.
} tfcl_primitive;

extern const tfcl_primitive tfcl_primitives[TFCL_OPCODE_COUNT];

static inline bool tfcl_is_elementwise(tfcl_opcode op) { return op >= TFCL_CONVERT; }
static inline bool tfcl_is_comparison(tfcl_opcode op) { return op >= TFCL_EQ && op <= TFCL_LE; }
static inline bool tfcl_is_combiner(tfcl_opcode op) {
  return op == TFCL_ADD || op == TFCL_MUL || (op >= TFCL_MAX && op <= TFCL_OR);
}
static inline bool tfcl_is_custom(tfcl_opcode op) { return op >= TFCL_KERNEL && op <= TFCL_CUSTOM; }
static inline bool tfcl_is_view(tfcl_opcode op) { return op >= TFCL_RESHAPE && op <= TFCL_PAD; }

// The operand is read at `start`, and moves by step[d] along its axis axis[d] for each move along
// the result's axis d. An axis of -1 broadcasts. Two result axes on one operand axis make a window.
typedef struct {
  int64_t axis[TFCL_MAX_RANK], step[TFCL_MAX_RANK], start[TFCL_MAX_RANK];
} tfcl_view_attrs;

// The operand's element i lands at low + i * (1 + interior); what lands outside is cut off.
// `axes` has every axis that changes. It may have more, so that a kernel's text does not depend
// on whether some amount happens to be zero.
typedef struct {
  int64_t low[TFCL_MAX_RANK], interior[TFCL_MAX_RANK], axes;
} tfcl_pad_attrs;

// For the primitives that fold many elements into one.
typedef struct {
  tfcl_opcode combiner;    // REDUCE and SCAN: ADD, MUL, MAX, MIN, AND or OR. DOT: ADD.
  uint32_t axes;           // REDUCE: the axes folded.
  int batch, contracting;  // DOT: how many axes of each kind.
  // REDUCE and DOT: if not 0, the folded elements are taken in row-major order, `chunk` at a time,
  // and the result has a new first axis with one entry per chunk.
  int64_t split_size;
  // DOT: if not 0, it has no batch, and `rhs` has been packed: it is [panels, depth, panel], where
  // each panel has that many of the result's columns.
  int64_t panel;
} tfcl_reduction_attrs;

typedef struct {
  int64_t points;    // Along each side of a transformed tile.
  int64_t side;      // Of the square of the image that it is made from.
  int64_t low[2];    // How far above and to the left of the image the first square begins.
  int64_t count[2];  // Tiles down and across an image.
} tfcl_winograd_attrs;

// What a node computes. Equal definitions are one node, so unused bytes must be zero.
typedef struct tfcl_node {
  tfcl_opcode op;
  tfcl_dtype dtype;
  tfcl_shape shape;
  tfcl_value in[TFCL_MAX_INPUTS];
  union {
    tfcl_view_attrs view;  // First and largest: an initializer without attributes zeroes it all.
    tfcl_pad_attrs pad;
    tfcl_reduction_attrs reduction;
    tfcl_winograd_attrs winograd;
    int64_t param, axis, spacing;
    struct {
      const void *data;  // Null if every element is `splat`.
      tfcl_scalar splat;
    } constant;
    struct {
      const tfcl_custom *source;
      int64_t output;
    } custom;
  };
  int64_t id;
} tfcl_node;

static inline int tfcl_operands(tfcl_value x) {
  bool varies = x->op == TFCL_KERNEL || x->op == TFCL_CUSTOM;
  return varies ? x->custom.source->inputs.count : tfcl_primitives[x->op].operands;
}

static inline int64_t tfcl_size(tfcl_value x) { return tfcl_elements(&x->shape); }
static inline int64_t tfcl_bytes_of(tfcl_value x) { return tfcl_bytes(x->dtype, &x->shape); }
static inline bool tfcl_is_splat(tfcl_value x) { return x->op == TFCL_CONST && !x->constant.data; }

// How many elements a REDUCE or DOT folds for one result element, before any chunking.
int64_t tfcl_reduction_length(tfcl_value x);

// The first of a DOT's column axes, and how many columns it has.
int64_t tfcl_dot_first_n_axis(tfcl_value x);
int64_t tfcl_dot_n(tfcl_value x);

typedef struct {
  tfcl_value value;
  bool on_host;
  bool constant;  // Its buffer is expected to come again with the same elements.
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
  TFCL_LIST(const char *) origins;  // For each node, the op that it was first made for, or null.
  TFCL_LIST(tfcl_param) params;
  TFCL_LIST(tfcl_result) results;
  // If not null, a bool scalar computed from host parameters. The graph is right only if it holds.
  tfcl_value guard;
} tfcl_graph;

// Extends `needed`, a flag per node, to everything that the flagged nodes are computed from or
// with.
void tfcl_mark_operands(const tfcl_graph *graph, bool *needed);

// Whether the types, shapes and attributes of a node, or of a whole graph, obey the rules above.
tfcl_status tfcl_verify_node(tfcl_arena *scratch, tfcl_value x);
tfcl_status tfcl_verify(tfcl_arena *scratch, const tfcl_graph *graph);

// "float32[2,3]".
const char *tfcl_type_text(tfcl_arena *arena, tfcl_value x);
const char *tfcl_scalar_text(tfcl_arena *arena, tfcl_dtype dtype, tfcl_scalar value);

// Covers all but the origins.
tfcl_fingerprint tfcl_graph_fingerprint(tfcl_arena *scratch, const tfcl_graph *graph);

// A line per node, then the results.
const char *tfcl_graph_text(tfcl_arena *arena, const tfcl_graph *graph);
