// shape_policy.h: decides which signatures get kernels with static shapes. Thread-safe.
#pragma once

#include "base/map.h"
#include "plan/plan.h"

// Most clusters see one batch size, and one more for the last batch.
enum { TFCL_STATIC_SIGNATURES = 2 };

// The signatures of one cluster that have static shapes. Start from zeros, and set `structure`.
typedef struct {
  tfcl_fingerprint structure;  // Of its ops and types; independent of shapes.
  tfcl_fingerprint static_signatures[TFCL_STATIC_SIGNATURES];
} tfcl_shape_history;

// The same signature gets the same answer again.
tfcl_shape_mode tfcl_choose_shape_mode(tfcl_shape_history *history, tfcl_fingerprint signature);
