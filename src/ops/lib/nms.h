// nms.h: greedy non-maximum suppression, for many independent lines of boxes at once.
#pragma once

#include "ops/lib/formula.h"

// All floats are float32.
typedef struct {
  // Either boxes [sets, n, 4], with two opposite corners each, and one set for equally many
  // consecutive lines. Or overlaps [n, n], with a row for each box that may be suppressed.
  tfcl_value geometry;
  tfcl_value scores;  // [lines, n].
  // A box is dropped once it overlaps a selected one by more than the first of these scalars, or
  // its score is not above the second.
  tfcl_value max_overlap, min_score;
  tfcl_value sigma;  // If not null, overlaps lower a score instead: Soft-NMS (Bodla et al., 2017).
  tfcl_dtype dtype;  // Overlaps and lowered scores are rounded to it.
  int64_t limit;     // The most boxes that a line selects, at most n.
} tfcl_nms;

typedef struct {
  tfcl_value indices, scores;  // [lines, limit], in the order of selection and then zeros.
  tfcl_value counts;           // [lines].
} tfcl_selection;

// Of equal scores, the lower index is selected first.
tfcl_selection tfcl_select_boxes(tfcl_builder *b, tfcl_nms nms);
