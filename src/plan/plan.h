// plan.h: the compiler's output: kernel launches, their order, their buffers and the transfers.
#pragma once

#include "ir/ir.h"

typedef enum {
  TFCL_STATIC_SHAPES,  // The fastest kernels, for these shapes alone.
  TFCL_DYNAMIC_SHAPES  // Sizes and constants are arguments, so other sizes give the same text.
} tfcl_shape_mode;

// Where a tensor is in device memory, relative to what the caller provides for a run.
typedef struct {
  enum { TFCL_IN_PARAM, TFCL_IN_RESULT, TFCL_IN_BLOCK } kind;
  int index;
  int64_t offset;
} tfcl_buffer_slice;

// A kernel takes a `__global char *` per operand, then one struct: a ulong byte offset per operand,
// followed by `words`. These limits keep that within the 1024 bytes that OpenCL guarantees.
enum { TFCL_MAX_OPERANDS = 32, TFCL_ARGUMENT_BYTES = 1024 };

typedef struct {
  const char *name;   // Derived from the text: equal names are equal kernels.
  const char *text;   // Complete, and safe to join with that of other kernels, unless:
  const char *label;  // The ops fused in it, for people.
  bool custom;        // It has a user's text, which is not safe to join.
} tfcl_kernel_source;

// Bytes of an operand that are set before a launch.
typedef struct {
  int operand, byte;
  int64_t offset, bytes;
} tfcl_operand_fill;

typedef struct {
  const char *label;
  tfcl_grid grid;     // In whole groups.
  int64_t cost;       // Roughly the nanoseconds that it takes one core.
  int fused_kernels;  // How many fused kernels share it.
  bool
      dynamic_scheduling;  // After the struct it takes the device's counter: see templates/deal.cl.
  TFCL_LIST(tfcl_buffer_slice) operands;
  TFCL_LIST(int32_t) words;
  TFCL_LIST(tfcl_operand_fill) fills;
  int alternatives;  // So many of the next launches do the same work as this. A run uses one of
                     // them all.
  tfcl_fingerprint tuning_key;
} tfcl_launch;

// Bytes to move before or after the kernels.
typedef struct {
  tfcl_buffer_slice slice;
  int64_t bytes;
  int index;         // The parameter or result at the other end.
  const void *data;  // For an upload of a constant, in place of `index`.
} tfcl_transfer;

typedef struct {
  // The parameters and results that were given. Only the assumption and the interpreted results
  // are whole; of the others it has just the types.
  tfcl_graph graph;
  TFCL_LIST(int64_t) blocks;  // The sizes of the scratch blocks that a run borrows.
  // For each result, a parameter whose memory it may be given if nothing else needs that; or -1.
  tfcl_ints donated;

  // A run does these in order.
  TFCL_LIST(tfcl_transfer) uploads;  // Large host parameters and constants that kernels read.
  TFCL_LIST(tfcl_transfer) staged;   // The small ones travel as one, and are placed within that.
  tfcl_buffer_slice staging_slice;
  int64_t staging_bytes;
  TFCL_LIST(tfcl_launch) launches;
  TFCL_LIST(tfcl_transfer) write_backs;  // New values that could not be written in place.
  TFCL_LIST(tfcl_transfer) downloads;    // Host results that kernels computed.
  tfcl_ints interpreted;                 // Host results that are small and need no device data.
} tfcl_plan;

// What is needed to build a plan's kernels or to show it, but not to run it.
typedef struct {
  tfcl_graph graph;                       // Simplified.
  TFCL_LIST(tfcl_kernel_source) sources;  // Per launch.
} tfcl_listing;
