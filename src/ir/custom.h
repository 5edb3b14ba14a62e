// custom.h: what CUSTOM and KERNEL nodes point to: a user's OpenCL C, or a block kernel. It must
// outlive the graph.
#pragma once

#include "base/map.h"
#include "ir/types.h"

enum { TFCL_MAX_INPUTS = 16, TFCL_MAX_OUTPUTS = 16 };

// "T x", or "int[] sizes = [1, 2]". For a tensor, `dtype` and `shape` are set once they are known.
typedef struct {
  const char *type, *name;
  const char *literal;  // The value as it was written, or null.
  bool is_list;
  tfcl_attribute value;
  tfcl_dtype dtype;
  tfcl_shape shape;
  bool zeroed;
} tfcl_declaration;

typedef TFCL_LIST(tfcl_declaration) tfcl_declarations;

// One autotuning candidate for the source. The fastest is used.
typedef struct {
  tfcl_declarations attributes;
  tfcl_declarations outputs;  // Then scratch buffers, whose shapes may vary by candidate.
  tfcl_grid grid;
  const struct tfcl_tile_program *program;  // For a block kernel, in place of source and `grid`.
} tfcl_configuration;

typedef struct {
  const char *name, *header, *body;
  tfcl_declarations templates;  // Each has just a name and a dtype.
  tfcl_declarations inputs;
  TFCL_LIST(tfcl_configuration) configurations;
  // If not 0, each kernel buffer has a red zone of this many elements at both ends, filled with
  // TFCL_MARGIN_BYTE. The rest of the buffer then starts as NaN, unless it is zeroed. So does an
  // elementwise output, which has no red zone.
  int64_t margin;
  bool is_built_in;  // It is part of an op's formula, and no user can make its tiles smaller.
} tfcl_custom;

enum { TFCL_MARGIN_BYTE = 0xA5 };

static inline const tfcl_declarations *tfcl_outputs_of(const tfcl_custom *custom) {
  return &custom->configurations.at[0].outputs;
}

static inline bool tfcl_is_block_kernel(const tfcl_custom *custom) {
  return custom->configurations.at[0].program;
}

// The shape of a kernel's OUTPUT node: never empty, and fits the margins and every configuration.
tfcl_shape tfcl_custom_buffer_shape(const tfcl_custom *custom, int output);

// With `for_tuning`, sizes count only by the inputs' orders of magnitude. That variant is the key
// of stored tuning results, so it must not change.
tfcl_fingerprint tfcl_custom_fingerprint(tfcl_arena *scratch, const tfcl_custom *custom,
                                         bool for_tuning);
