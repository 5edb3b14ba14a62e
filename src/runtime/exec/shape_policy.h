// shape_policy.h: decides which signatures get kernels with literal sizes. Any thread may call.
#pragma once

#include "base/map.h"
#include "plan/plan.h"

// Most clusters see one batch size, and one more for the last batch.
enum { TFCL_STATIC_SIGNATURES = 2 };

// What is remembered of one cluster. Start from zeros, and set `skeleton`.
typedef struct {
  tfcl_fingerprint
      skeleton;  // Of its ops and their types: the same if it is traced for other shapes.
  tfcl_fingerprint literal[TFCL_STATIC_SIGNATURES];
} tfcl_shape_history;

// The same signature gets the same answer again.
tfcl_shape_mode tfcl_choose_shape_mode(tfcl_shape_history *history, tfcl_fingerprint signature);
