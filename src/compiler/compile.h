// compile.h: from a graph to a plan: OpenCL C kernels, their order and their memory.
// Compiling calls no driver and keeps no state, so any thread may do it.
#pragma once

#include "base/settings.h"
#include "compiler/tiling.h"

// What the compiler knows of a device.
struct tfcl_target {
  tfcl_schedule schedule;  // CPU or GPU.
  int units;               // Cores; on a GPU, the parts that each hold whole work-groups.
  int vector_width;        // Floats in a register: 4, 8 or 16. Only the cpu schedule uses it.
  int group_size;          // The most work-items in a group, a power of two.
  int64_t local_bytes, max_allocation;
  int64_t winograd;    // Whether that method may be used. A bool would leave padding in the key.
  int rough_division;  // Whether float32 quotients and square roots may be off by a few last
                       // places.
  int slow_fma;        // Whether fma() may be a routine of many instructions.
  tfcl_tiling tilings[TFCL_KIND_COUNT];
};

typedef enum {
  TFCL_LITERAL_SIZES,  // The fastest kernels, for these shapes alone.
  TFCL_ARGUMENT_SIZES  // Sizes and constants are arguments, so other sizes give the same text.
} tfcl_sizes;

// Where a tensor is in device memory, relative to what the caller provides for a run.
typedef struct {
  enum { TFCL_IN_PARAM, TFCL_IN_RESULT, TFCL_IN_BLOCK } in;
  int index;
  int64_t offset;
} tfcl_place;

// A kernel takes a `__global char *` per operand, then one struct: a ulong byte offset per operand,
// followed by `words`. These limits keep that within the 1024 bytes that OpenCL guarantees.
enum { TFCL_MAX_OPERANDS = 32, TFCL_ARGUMENT_BYTES = 1024 };

typedef struct {
  const char *name;   // Derived from the text: equal names are equal kernels.
  const char *text;   // Complete, and safe to join with that of other kernels, unless:
  const char *label;  // The ops fused in it, for people.
  bool custom;        // It has a user's text, which is not safe to join.
} tfcl_source;

// Bytes of an operand that are set before a launch.
typedef struct {
  int operand, byte;
  int64_t offset, bytes;
} tfcl_filling;

typedef struct {
  const char *label;
  tfcl_grid grid;  // In whole groups.
  int64_t effort;  // Roughly the nanoseconds that it takes one core.
  int kernels;     // How many fused kernels share it.
  bool deals;      // After the struct it takes the device's counter: see templates/deal.cl.
  TFCL_LIST(tfcl_place) operands;
  TFCL_LIST(int32_t) words;
  TFCL_LIST(tfcl_filling) fills;
  int rivals;  // So many of the next launches do the same work as this. A run uses one of them all.
  tfcl_fingerprint tuning_key;
} tfcl_launch;

// Bytes to move before or after the kernels.
typedef struct {
  tfcl_place place;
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
  tfcl_ints spares;

  // A run does these in order.
  TFCL_LIST(tfcl_transfer) uploads;  // Large host parameters and constants that kernels read.
  TFCL_LIST(tfcl_transfer) parcel;   // The small ones travel as one, and are placed within that.
  tfcl_place parcel_place;
  int64_t parcel_bytes;
  TFCL_LIST(tfcl_launch) launches;
  TFCL_LIST(tfcl_transfer) write_backs;  // New values that could not be written in place.
  TFCL_LIST(tfcl_transfer) downloads;    // Host results that kernels computed.
  tfcl_ints interpreted;                 // Host results that are small and need no device data.
} tfcl_plan;

// What is needed to build a plan's kernels or to show it, but not to run it.
typedef struct {
  tfcl_graph graph;                // Simplified.
  TFCL_LIST(tfcl_source) sources;  // Per launch.
} tfcl_listing;

// The plan lives in `arena`, and refers to neither `graph` nor `scratch`, which has the listing.
tfcl_status tfcl_compile(tfcl_arena *arena, tfcl_arena *scratch, const tfcl_graph *graph,
                         const tfcl_target *target, tfcl_sizes sizes, tfcl_plan *plan,
                         tfcl_listing *listing);
