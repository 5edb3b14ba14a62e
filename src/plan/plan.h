// plan.h: the compiler's output: kernel launches, their order, their buffers and the transfers.
#pragma once

#include "ir/ir.h"

typedef enum {
  TFCL_STATIC_SHAPES,  // Sizes are literals in the kernel text: fastest, but for one shape.
  TFCL_DYNAMIC_SHAPES  // Sizes and constants are kernel arguments, so new shapes reuse kernels.
} tfcl_shape_mode;

// Where a tensor is in device memory: an offset into one of the buffers that a run is given.
typedef struct {
  enum { TFCL_IN_PARAM, TFCL_IN_RESULT, TFCL_IN_BLOCK } kind;
  int index;
  int64_t offset;
} tfcl_buffer_slice;

// A kernel takes a `__global char *` per operand, then one struct: a ulong byte offset per operand,
// followed by `words`. With the struct at most this large, all is within the 1024 bytes that OpenCL
// guarantees.
enum { TFCL_MAX_OPERANDS = 32, TFCL_ARGUMENT_BYTES = 752 };

// The __kernel through which a program's kernels of the cpu schedule are launched. It takes a
// selector with a struct of the largest size, then the device's task counter, then the operands.
#define TFCL_DISPATCHER "tfcl_dispatch"

// A device has three counters for dynamic scheduling, this many words apart. See signature.c.
enum { TFCL_TASK_COUNTERS = 3, TFCL_TASK_COUNTER_SPACING = 32 };

// The gpu schedule assumes that each operand starts at a multiple of this many bytes.
enum { TFCL_OPERAND_ALIGNMENT = 16 };

typedef struct {
  const char *name;   // A hash of the text: equal names are equal kernels.
  const char *text;   // Self-contained. It may share a program with others, unless `custom`.
  const char *label;  // The ops fused into it, for logs and profiles.
  bool custom;        // It contains a user's source, so it needs a program of its own.
  bool uses_paths;    // It has a vendor's instructions, which a compiler may die on.
  // If not 0, the text has no __kernel, and the dispatcher calls it for this number.
  uint64_t selector;
  int operands;
  int64_t local_bytes;
} tfcl_kernel_source;

// A memset of part of an operand, before a launch.
typedef struct {
  int operand, byte;
  int64_t offset, bytes;
} tfcl_operand_fill;

typedef struct {
  const char *label;
  tfcl_grid grid;        // Rounded up to whole work-groups.
  int64_t cost;          // Estimated nanoseconds on one core.
  int64_t cycles;        // Estimated, over all lanes, if the target limits them.
  int64_t bytes, flops;  // The least memory traffic and the arithmetic, for reports.
  int fused_kernels;     // How many kernels were fused horizontally into this launch.
  uint64_t selector;     // As in its source.
  bool takes_counter;    // The innermost loop's counter follows the offsets, as a long.
  // If not 0, it is a persistent kernel: a whole region, which it runs this many times. That
  // follows the counter. It may have more work-groups for more runs, unless it has only one.
  int64_t iterations;
  TFCL_LIST(tfcl_buffer_slice) operands;
  TFCL_LIST(int32_t) words;
  TFCL_LIST(tfcl_operand_fill) fills;
  int alternatives;  // How many following launches are autotuning alternatives to this one.
  tfcl_fingerprint tuning_key;
} tfcl_launch;

// A copy before or after the kernels.
typedef struct {
  tfcl_buffer_slice slice;
  int64_t bytes;
  int index;         // The parameter or result at the other end.
  const void *data;  // For an upload of a constant, in place of `index`.
} tfcl_transfer;

typedef struct {
  enum { TFCL_LAUNCH, TFCL_COPY, TFCL_LOOP, TFCL_BRANCH } kind;
  int launch;                  // Its index among the plan's launches.
  tfcl_buffer_slice from, to;  // For a copy, which is skipped if they turn out to be the same.
  int64_t bytes;
  const struct tfcl_control *control;  // For a loop or a branch.
} tfcl_command;

typedef TFCL_LIST(tfcl_command) tfcl_commands;

// A region writes this parameter's next value to a block, and the two then trade places.
typedef struct {
  int param, block;
  int64_t bytes;
} tfcl_swap;

// A loop's body, or a branch. The slices in its commands refer to its own parameters and blocks,
// and these two lists say where those are in the enclosing region. It has no results of its own.
typedef struct {
  TFCL_LIST(tfcl_buffer_slice) params, blocks;
  tfcl_commands commands;
  TFCL_LIST(tfcl_swap) swaps;
} tfcl_region_plan;

// The host runs loops and chooses branches. It waits for the device only to read a value there.
typedef struct tfcl_control {
  // A loop's limit, or a branch's condition. If `on_host` is not null, the interpreter computes it
  // from the plan's parameters, which are followed by the counter of each enclosing loop.
  tfcl_value on_host;
  tfcl_buffer_slice on_device;
  bool has_condition;           // The loop also ends when its first parameter is false.
  tfcl_region_plan regions[2];  // The body; or the branches for true and for false.
} tfcl_control;

typedef struct {
  // The original parameters and results. Only the guard and the interpreted results keep their
  // computation; the other results keep just their types.
  tfcl_graph graph;
  TFCL_LIST(int64_t) blocks;  // The sizes in bytes of the scratch blocks that a run needs.
  // Per result: a parameter whose buffer it may reuse, if the caller donates that; or -1.
  tfcl_ints donated;
  uint32_t paths;  // The vendor paths that its kernels use, as a bit mask.

  TFCL_LIST(tfcl_launch) launches;  // Those of all regions.

  // A run does these in order.
  TFCL_LIST(tfcl_transfer) uploads;  // Large host parameters and constants that kernels read.
  TFCL_LIST(tfcl_transfer) staged;   // Small ones, uploaded together in one staging buffer.
  tfcl_buffer_slice staging_slice;
  int64_t staging_bytes;
  tfcl_commands commands;
  TFCL_LIST(tfcl_transfer) downloads;  // Host results that kernels computed.
  tfcl_ints interpreted;               // Small host results that the interpreter computes.
} tfcl_plan;

// What is needed to build a plan's kernels or to show it, but not to run it.
typedef struct {
  tfcl_graph graph;                       // After simplification.
  TFCL_LIST(tfcl_kernel_source) sources;  // Per launch.
  tfcl_graph unsplit;                     // After all rewrites but the splitting of reductions.
} tfcl_listing;
