// custom.h: a user's OpenCL C, as the primitives CUSTOM and KERNEL refer to it. All of it must last
// as long as the graph.
#pragma once

#include "base/map.h"
#include "ir/types.h"

enum { TFCL_MAX_INPUTS = 16, TFCL_MAX_OUTPUTS = 16 };

// "T x", or "int[] sizes = [1, 2]". A tensor's also has its type and shape, once those are known.
typedef struct {
  const char *type, *name;
  bool is_list, has_value;
  tfcl_attribute value;
  tfcl_dtype dtype;
  tfcl_shape shape;
  bool zeroed;
} tfcl_declaration;

typedef TFCL_LIST(tfcl_declaration) tfcl_declarations;

// One way to run the source. Of several, the fastest is used.
typedef struct {
  tfcl_declarations attributes;
  tfcl_declarations outputs;  // Then the scratch buffers, whose shapes alone may differ.
  tfcl_grid grid;
} tfcl_configuration;

typedef struct {
  const char *name, *header, *body;
  tfcl_declarations templates;  // Each has just a name and a dtype.
  tfcl_declarations inputs;
  TFCL_LIST(tfcl_configuration) configurations;
  // If not 0, each of a kernel's buffers has that many more elements at both ends. Their bytes
  // start as TFCL_MARGIN_BYTE, and the rest as NaN unless it is zeroed.
  int64_t margin;
} tfcl_custom;

enum { TFCL_MARGIN_BYTE = 0xA5 };

static inline const tfcl_declarations *tfcl_outputs_of(const tfcl_custom *custom) {
  return &custom->configurations.at[0].outputs;
}

// The shape of the node that holds a kernel's buffer: never empty, and with room for the margins
// and for every configuration.
tfcl_shape tfcl_buffer_shape(const tfcl_custom *custom, int output);

// With `roughly`, it has of all sizes only the inputs' orders of magnitude. Stored tuning results
// are found by that one, so it must stay as it is.
tfcl_fingerprint tfcl_custom_fingerprint(tfcl_arena *scratch, const tfcl_custom *custom,
                                         bool roughly);
