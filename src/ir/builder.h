// builder.h: builds IR graphs. One thread at a time; the arena owns the nodes.
//
// The builder broadcasts operands, folds small constants and deduplicates nodes (CSE). It keeps the
// first error and returns a dummy scalar from later calls, so the caller checks once, at the end.
// Code that goes on to read a shape should stop first, with `if (!tfcl_require(...))`.
#pragma once

#include "base/map.h"
#include "ir/ir.h"

// See assertions.h.
typedef struct {
  int id;
  tfcl_code code;
  const char *message;
  tfcl_value failure;
} tfcl_assertion;

typedef TFCL_LIST(tfcl_assertion) tfcl_assertions;

typedef struct {
  tfcl_arena *arena;
  tfcl_graph graph;
  const char *origin;  // The source op, which is recorded with each new node.
  int depth;           // Nesting depth of formulas that lower other ops.
  tfcl_code code;      // Of the first error.
  const char *error;   // The first error's message, or null.
  tfcl_map cse;
  TFCL_LIST(void *)
  known_params;  // Per parameter: its compile-time value, or null.
  tfcl_assertions assertions;
  bool eager;      // The graph is one op, whose kernels should serve any number of operands.
  int open_loops;  // How many loops are being built.
  bool unchecked;  // The current op treats bad indices as XLA does, and asserts nothing.
} tfcl_builder;

tfcl_builder tfcl_new_builder(tfcl_arena *arena);

tfcl_status tfcl_builder_status(const tfcl_builder *b);

// Records `status` if it is an error, and frees it. Returns whether the builder has no error.
bool tfcl_record_status(tfcl_builder *b, tfcl_status status);

// Records an error unless one is already recorded, and returns the dummy scalar.
tfcl_value tfcl_fail(tfcl_builder *b, tfcl_code code, const char *format, ...) TFCL_PRINTF(3, 4);

// Records INVALID_ARGUMENT unless `condition` holds. Returns whether the builder has no error.
bool tfcl_require(tfcl_builder *b, bool condition, const char *format, ...) TFCL_PRINTF(3, 4);

// Likewise records UNIMPLEMENTED, which leaves the op to the host, if `what` keeps positions among
// `count` elements in an int32 and they do not fit. An int32 iota, a sort, and a gather or scatter
// with int32 indices do this themselves. Use tfcl_index_type() to avoid the limit.
bool tfcl_require_int32_positions(tfcl_builder *b, int64_t count, const char *what);

// Assign attributes afterwards: an initializer for one may leave the rest of the union unset.
static inline tfcl_node tfcl_make_node(tfcl_opcode op, tfcl_dtype dtype, tfcl_shape shape,
                                       tfcl_value first, tfcl_value second) {
  return (tfcl_node){.op = op, .dtype = dtype, .shape = shape, .in = {first, second}};
}

// Verifies, constant-folds and deduplicates a node. Every constructor below calls this.
tfcl_value tfcl_add_node(tfcl_builder *b, tfcl_node node);

// Adds a node as it is, although the graph may have an equal one.
tfcl_value tfcl_append_node(tfcl_arena *arena, tfcl_graph *graph, tfcl_node node,
                            const char *origin);

tfcl_value tfcl_add_param(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, bool on_host);
void tfcl_add_result(tfcl_builder *b, tfcl_value x, tfcl_destination to, int param);

// Evaluates `x` at compile time, and adds to the graph's guard that it has that value. Returns null
// if `x` depends on more than constants and `known_params`.
const void *tfcl_specialize_on(tfcl_builder *b, tfcl_value x);

// Constants. tfcl_constant copies its data; tfcl_number is a scalar of the type of `like`.
tfcl_value tfcl_constant(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, const void *data);
tfcl_value tfcl_splat(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, tfcl_scalar value);
tfcl_value tfcl_integer(tfcl_builder *b, tfcl_dtype dtype, int64_t value);
tfcl_value tfcl_number(tfcl_builder *b, tfcl_value like, double value);
tfcl_value tfcl_undefined(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape);
tfcl_value tfcl_iota(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, int64_t axis);

// Elementwise. Operands are broadcast against each other as in NumPy.
tfcl_value tfcl_unary(tfcl_builder *b, tfcl_opcode op, tfcl_value x);
tfcl_value tfcl_binary(tfcl_builder *b, tfcl_opcode op, tfcl_value x, tfcl_value y);
tfcl_value tfcl_select(tfcl_builder *b, tfcl_value condition, tfcl_value on_true,
                       tfcl_value on_false);
tfcl_value tfcl_convert(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype);
tfcl_value tfcl_bitcast(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype);

#define TFCL_BINARY(name, op)                                                  \
  static inline tfcl_value name(tfcl_builder *b, tfcl_value x, tfcl_value y) { \
    return tfcl_binary(b, op, x, y);                                           \
  }
TFCL_BINARY(tfcl_add, TFCL_ADD)
TFCL_BINARY(tfcl_sub, TFCL_SUB)
TFCL_BINARY(tfcl_mul, TFCL_MUL)
TFCL_BINARY(tfcl_div, TFCL_DIV)
TFCL_BINARY(tfcl_max, TFCL_MAX)
TFCL_BINARY(tfcl_min, TFCL_MIN)
TFCL_BINARY(tfcl_and, TFCL_AND)
TFCL_BINARY(tfcl_or, TFCL_OR)
TFCL_BINARY(tfcl_eq, TFCL_EQ)
TFCL_BINARY(tfcl_ne, TFCL_NE)
TFCL_BINARY(tfcl_lt, TFCL_LT)
TFCL_BINARY(tfcl_le, TFCL_LE)
#undef TFCL_BINARY

// x `op` y, where the constant `y` has the type of `x`.
static inline tfcl_value tfcl_with_integer(tfcl_builder *b, tfcl_opcode op, tfcl_value x,
                                           int64_t y) {
  return tfcl_binary(b, op, x, tfcl_integer(b, x->dtype, y));
}

// Reductions. `axes` is a bit mask; tfcl_reduce_keep leaves those axes in place with size 1.
tfcl_value tfcl_reduce(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, uint32_t axes);
tfcl_value tfcl_reduce_keep(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, uint32_t axes);
tfcl_value tfcl_dot(tfcl_builder *b, tfcl_value lhs, tfcl_value rhs, int batch, int contracting);
tfcl_value tfcl_scan(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, int64_t axis);
tfcl_value tfcl_scatter(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                        tfcl_value updates, tfcl_duplicates duplicates);

// Reduces each `split_size` elements apart, in row-major order. The splits are a new first axis.
tfcl_value tfcl_reduce_splits(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, uint32_t axes,
                              int64_t split_size);

tfcl_value tfcl_conditional(tfcl_builder *b, tfcl_value condition, tfcl_value replacement,
                            tfcl_value x);
tfcl_value tfcl_gather(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis);
tfcl_value tfcl_random(tfcl_builder *b, tfcl_value key, tfcl_value counter, tfcl_shape shape,
                       int64_t spacing);

// Stable argsort of unsigned keys [lines, length]: the indices of each line's `count` smallest.
tfcl_value tfcl_sort_order(tfcl_builder *b, tfcl_value keys, int64_t count);

// Views. Lists have an entry per axis, and axes are not negative.

// Computes the shape that `x` and `y` both broadcast to. Returns false if there is none.
bool tfcl_broadcast_shape(const tfcl_shape *x, const tfcl_shape *y, tfcl_shape *out);

// The attributes of the identity view, for the caller to modify.
tfcl_view_attrs tfcl_whole_view(int64_t rank);

// The attributes of a view of a view. The ranks are those of their results.
tfcl_view_attrs tfcl_composed_view(const tfcl_view_attrs *inner, int64_t inner_rank,
                                   const tfcl_view_attrs *outer, int64_t outer_rank);

tfcl_value tfcl_view(tfcl_builder *b, tfcl_value x, tfcl_shape shape, tfcl_view_attrs view);
tfcl_value tfcl_reshape(tfcl_builder *b, tfcl_value x, tfcl_shape shape);
tfcl_value tfcl_broadcast(tfcl_builder *b, tfcl_value x, tfcl_shape shape);

// Broadcasts a vector so that it runs along `axis` of `shape`.
tfcl_value tfcl_broadcast_along(tfcl_builder *b, tfcl_value x, tfcl_shape shape, int64_t axis);
tfcl_value tfcl_transpose(tfcl_builder *b, tfcl_value x, const int64_t *permutation);
tfcl_value tfcl_move_axis(tfcl_builder *b, tfcl_value x, int64_t from, int64_t to);
static inline tfcl_value tfcl_swap_last_axes(tfcl_builder *b, tfcl_value x) {
  return tfcl_move_axis(b, x, x->shape.rank - 1, x->shape.rank - 2);
}
tfcl_value tfcl_reverse(tfcl_builder *b, tfcl_value x, uint32_t axes);
tfcl_value tfcl_slice(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t start, int64_t size);

// A slice whose start is an integer scalar, clamped so that the slice lies inside `x`.
tfcl_value tfcl_slice_at(tfcl_builder *b, tfcl_value x, int64_t axis, tfcl_value start,
                         int64_t size);

// Replaces a box of `x`. Each axis has a start, clamped likewise, or null for 0.
tfcl_value tfcl_update_slice(tfcl_builder *b, tfcl_value x, tfcl_value update,
                             const tfcl_value *starts);

// The scalar at a row-major position of `x`. It depends on no more of `x` than it must, so that one
// entry of a vector of indices may be a constant although another is not.
tfcl_value tfcl_element(tfcl_builder *b, tfcl_value x, int64_t position);

tfcl_value tfcl_pad(tfcl_builder *b, tfcl_value x, tfcl_value fill, tfcl_shape shape,
                    tfcl_pad_attrs pad);
tfcl_value tfcl_concat(tfcl_builder *b, const tfcl_value *parts, int count, int64_t axis);

// An optimization barrier: `x`, computed in a kernel that has only the barriers of this positive
// `number`.
tfcl_value tfcl_barrier(tfcl_builder *b, tfcl_value x, int64_t number);

// An eager op takes a long list of tensors in groups of this many, and the rest one by one. So the
// list's length makes no new kernel.
enum { TFCL_EAGER_GROUP = 4 };

static inline int tfcl_next_group(int remaining) {
  return remaining < TFCL_EAGER_GROUP ? 1 : TFCL_EAGER_GROUP;
}
