// kernel.h: the kernel IR: the program of one work-item, as typed SSA values in structured control
// flow. Schedules build it, and compiler/print turns it into OpenCL C. One thread at a time.
//
// The builder simplifies as it goes. It deduplicates pure values, hoists each out of the loops that
// it does not depend on, and folds index arithmetic by bounds and divisibility. It verifies each
// node, and keeps the first error. Mutable state is in variables and buffers, so there is no phi.
#pragma once

#include "ir/ir.h"
#include "plan/plan.h"
#include "plan/target.h"

enum { TFCL_MAX_WIDTH = 16, TFCL_VECTOR_BYTES = 16 };  // The latter is a GPU's widest access.

typedef enum {
  // Leaves.
  TFCL_K_CONST,    // The tfcl_scalar with the bits of `imm`.
  TFCL_K_ARG,      // Likewise, but passed as a kernel argument.
  TFCL_K_GROUP,    // The index of the work-group, or on a CPU of the task.
  TFCL_K_ITEM,     // The index of the work-item in its group.
  TFCL_K_COUNTER,  // The int64 counter of the loop that the host runs around the kernel.
  TFCL_K_BUFFER,   // Global: operand `imm`. Local: from byte `imm` on. Private: `imm` elements.

  // Pure values. Index arithmetic is in the kernel's index type, and never overflows.
  TFCL_K_OFFSET,     // (pointer, index).
  TFCL_K_SUM,        // `imm` plus each operand times its scale.
  TFCL_K_PRODUCT,    // Of two indices.
  TFCL_K_QUOTIENT,   // (x, divisor), or for an ARG (x, multiplier, shift). x is not negative.
  TFCL_K_REMAINDER,  // (x, divisor), or for an ARG (x, divisor, quotient).
  TFCL_K_IN_BOUNDS,  // (x, size): 0 <= x < size.
  TFCL_K_APPLY,      // The elementwise primitive `op`.
  TFCL_K_FMA,        // a * b + c, rounded once if the device can; or the packed FMA `callee`.
  TFCL_K_PACK,       // A vector of its operands' lanes, or of copies of one scalar.
  TFCL_K_EXTRACT,    // The lanes from `imm` on.
  TFCL_K_CALL,       // The user's function of the CUSTOM node `callee`, on scalars.

  // Values that stay in order. A load from a read-only buffer counts as pure.
  TFCL_K_LOAD,      // (pointer, index, optional mask): see tfcl_k_load().
  TFCL_K_VARIABLE,  // (initial value).
  TFCL_K_GET,       // (variable).
  TFCL_K_SHUFFLE,   // (x): its value in the work-item whose index is this one's XOR `imm`.
  TFCL_K_MMA,       // (a, b, c): the instruction of the matrix unit `callee`, on fragments.

  // Statements.
  TFCL_K_SET,         // (variable, value).
  TFCL_K_STORE,       // (pointer, index, value).
  TFCL_K_ATOMIC_ADD,  // Likewise, for a 32-bit integer in global memory.
  TFCL_K_PREFETCH,    // (pointer, index). Any address is safe.
  TFCL_K_BARRIER,     // Orders local memory, and if `imm` is set global memory too.
  TFCL_K_BREAK,       // (condition): leaves the innermost loop if it holds.
  TFCL_K_FOR,         // (from, to, step), with the unroll hint `imm`. Its value is the counter.
  TFCL_K_IF,          // (condition).
} tfcl_k_kind;

typedef enum { TFCL_NOT_MEMORY, TFCL_GLOBAL, TFCL_LOCAL, TFCL_PRIVATE } tfcl_space;

// Any other unroll hint is a count.
enum { TFCL_ANY_UNROLL, TFCL_NO_UNROLL, TFCL_FULL_UNROLL = -1, TFCL_SCALAR_LOOP = -2 };

typedef struct tfcl_k_node *tfcl_expr;

struct tfcl_k_node {
  tfcl_k_kind kind;
  tfcl_dtype dtype;  // For a pointer, that of its elements.
  int width;         // Lanes.
  tfcl_opcode op;
  int64_t imm;
  const void *callee;
  int count;
  tfcl_expr *in;
  int64_t *scales;

  // Derived from the above.
  int id;
  const char *name;   // A hint for the printer, or null.
  int64_t low, high;  // The bounds of each lane of an index.
  int64_t multiple;   // A divisor of each lane of an index, or of a pointer's address in elements.
  tfcl_space space;
  bool read_only;
  bool uniform;     // The same in all work-items of a group.
  tfcl_expr block;  // The FOR or IF whose body has it, or the root. A FOR counts as its own.

  // For FOR, IF and the root.
  tfcl_expr parent;
  TFCL_LIST(tfcl_expr) body;
  int depth;
  bool open, collective;

  tfcl_expr multiplier, shift;  // For an ARG that has been a divisor.
};

typedef struct {
  tfcl_arena *arena;
  const tfcl_target *target;
  bool static_shapes;
  tfcl_dtype index_type;  // Int32, unless it is set to int64 before the first index is made.
  int64_t launch_items;   // If not 0, its work-groups run in launches of at most so many items.
  // With dynamic shapes, whether a size is a multiple of 4, or of 8, is known up to this much. Each
  // such size class may give another text.
  int granule;
  // Whether equal numbers share an ARG, and 0 and 1 are literals. That keeps a large kernel's
  // arguments few, at the price of another text where sizes happen to be equal.
  bool shares_arguments;
  bool saves_registers;  // Whether pure values stay in their loop.
  int64_t groups, group_size;
  int64_t local_used, local_bytes;  // Lower `local_used` to reuse local memory, after a barrier.
  int64_t local_kept;               // But not below this.
  uint32_t paths;                   // The vendor paths that it uses.
  TFCL_LIST(tfcl_expr) operands, nodes, open;  // `open` has null where a FOR or IF was folded away.
  tfcl_expr root, block;
  tfcl_map cse;
  tfcl_ints
      latest;  // Per entry of `cse`: the newest such node, since an older may be out of scope.
  const char *error;
} tfcl_kernel_builder;

static inline int64_t tfcl_k_largest_index(const tfcl_kernel_builder *k) {
  return k->index_type == TFCL_I64 ? INT64_MAX : INT32_MAX;
}

// builder.c: nodes.

tfcl_kernel_builder *tfcl_new_kernel(tfcl_arena *arena, const tfcl_target *target,
                                     bool static_shapes);

// Verifies, deduplicates and places a node. Every constructor below calls this.
tfcl_expr tfcl_k_node(tfcl_kernel_builder *k, struct tfcl_k_node node);
#define TFCL_K_IN(...)                                                                   \
  .count = sizeof((tfcl_expr[]){__VA_ARGS__}) / sizeof(tfcl_expr), .in = (tfcl_expr[]) { \
    __VA_ARGS__                                                                          \
  }

// Names `x` in the text, unless it has a name.
tfcl_expr tfcl_k_named(tfcl_expr x, const char *name);

// statements.c: the launch, memory and control flow.

// Sets the launch's size, and gives the GROUP.
tfcl_expr tfcl_k_launch(tfcl_kernel_builder *k, int64_t groups, int64_t group_size);
tfcl_expr tfcl_k_item(tfcl_kernel_builder *k);

// Buffers. Reads of a `read_only` operand give its contents from before the launch.
void tfcl_k_add_operand(tfcl_kernel_builder *k, tfcl_dtype dtype, bool read_only);
tfcl_expr tfcl_k_local(tfcl_kernel_builder *k, tfcl_dtype dtype, int64_t count);
tfcl_expr tfcl_k_private(tfcl_kernel_builder *k, tfcl_dtype dtype, int64_t count);
tfcl_expr tfcl_k_offset(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index);

// Loads `width` elements from `index` on, or with a vector index one for each lane. Where a scalar
// `mask` is false the result is 0, and where a lane of a vector mask is, that lane is undefined. A
// null mask is true. A pure load may be hoisted out of a loop that never runs, but not out of an
// IF.
tfcl_expr tfcl_k_load(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index, int width,
                      tfcl_expr mask);
void tfcl_k_store(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index, tfcl_expr value);
void tfcl_k_prefetch(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index);
void tfcl_k_barrier(tfcl_kernel_builder *k, tfcl_space fence);

// Sums of integers are the same in any order.
static inline bool tfcl_has_atomic_add(tfcl_dtype dtype) {
  return dtype == TFCL_I32 || dtype == TFCL_U32;
}

tfcl_expr tfcl_k_variable(tfcl_kernel_builder *k, const char *name, tfcl_expr initial);
tfcl_expr tfcl_k_get(tfcl_kernel_builder *k, tfcl_expr variable);
void tfcl_k_set(tfcl_kernel_builder *k, tfcl_expr variable, tfcl_expr value);

// These open a block for tfcl_k_end(), or return null if it would never run. A FOR gives its
// counter.
tfcl_expr tfcl_k_for(tfcl_kernel_builder *k, const char *name, tfcl_expr from, tfcl_expr to,
                     tfcl_expr step, int unroll);
tfcl_expr tfcl_k_if(tfcl_kernel_builder *k, tfcl_expr condition);
tfcl_expr tfcl_k_end(tfcl_kernel_builder *k);  // Returns null.

// Sets the launch's size, and opens a block that runs once for each index below `count`: on a GPU
// in a work-item of its own, and on a CPU in a loop of `per_task`.
tfcl_expr tfcl_k_for_each(tfcl_kernel_builder *k, int64_t count, int64_t per_task);
void tfcl_k_break_if(tfcl_kernel_builder *k, tfcl_expr condition);

// values.c and arithmetic.c. Scalars are broadcast to the width of the other operands.

tfcl_expr tfcl_k_const(tfcl_kernel_builder *k, tfcl_dtype dtype, tfcl_scalar value);
tfcl_expr tfcl_k_int(tfcl_kernel_builder *k, int64_t value);  // Of the index type.
tfcl_expr tfcl_k_number(tfcl_kernel_builder *k, tfcl_dtype dtype, double value);

// A constant with static shapes, and otherwise a new ARG. A size is an index that is not negative.
tfcl_expr tfcl_k_dynamic(tfcl_kernel_builder *k, tfcl_dtype dtype, tfcl_scalar value);
tfcl_expr tfcl_k_size(tfcl_kernel_builder *k, int64_t size);

// Entries beyond the primitive's operands are null, scalars or repeats.
tfcl_expr tfcl_k_apply(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_dtype dtype,
                       const tfcl_expr in[3]);
tfcl_expr tfcl_k_binary(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x, tfcl_expr y);
tfcl_expr tfcl_k_convert(tfcl_kernel_builder *k, tfcl_expr x, tfcl_dtype dtype);
tfcl_expr tfcl_k_bitcast(tfcl_kernel_builder *k, tfcl_expr x, tfcl_dtype dtype);
tfcl_expr tfcl_k_fma(tfcl_kernel_builder *k, tfcl_expr a, tfcl_expr b, tfcl_expr c);

// In these two, a null condition is true.
tfcl_expr tfcl_k_and(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr y);
tfcl_expr tfcl_k_select(tfcl_kernel_builder *k, tfcl_expr condition, tfcl_expr x, tfcl_expr y);

tfcl_expr tfcl_k_splat(tfcl_kernel_builder *k, tfcl_expr x, int width);
tfcl_expr tfcl_k_pack(tfcl_kernel_builder *k, const tfcl_expr *parts, int count);
tfcl_expr tfcl_k_extract(tfcl_kernel_builder *k, tfcl_expr x, int first, int width);
tfcl_expr tfcl_k_ramp(tfcl_kernel_builder *k, int width);  // 0, 1, 2 and so on.

// The identity of a combiner, and the reduction of a vector's lanes by repeated halving.
tfcl_expr tfcl_k_identity(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_dtype dtype, int width);
tfcl_expr tfcl_k_reduce_lanes(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr x);

static inline bool tfcl_k_is(tfcl_expr x, int64_t value) {
  return x->kind == TFCL_K_CONST && x->imm == value;
}

// index.c: index arithmetic.

tfcl_expr tfcl_k_add(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr y, int64_t y_scale);
tfcl_expr tfcl_k_mul(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr y);

// `x` must not be negative, and `divisor` is a positive constant or a size.
tfcl_expr tfcl_k_div(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr divisor);
tfcl_expr tfcl_k_mod(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr divisor);
tfcl_expr tfcl_k_in_bounds(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr size);
tfcl_expr tfcl_k_less(tfcl_kernel_builder *k, tfcl_expr x, tfcl_expr y);

// facts.c: derives a new node's bounds, divisibility and uniformity.
void tfcl_k_derive_facts(const tfcl_kernel_builder *k, tfcl_expr x);

// cycles.c: roughly how many cycles one lane of a GPU spends on a work-item of a finished kernel.
double tfcl_k_item_cycles(const tfcl_kernel_builder *k);

// verify.c: each returns what is wrong, or null. The second is for a finished kernel.
const char *tfcl_k_verify_node(const tfcl_kernel_builder *k, tfcl_expr x);
const char *tfcl_k_verify(const tfcl_kernel_builder *k);
