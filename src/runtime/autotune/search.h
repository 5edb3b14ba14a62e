// search.h: the search for one tuning.
#pragma once

#include "runtime/autotune/autotune.h"

enum { TFCL_MAX_TUNED_GRAPHS = 2 };

// Hill-climbs from the current config of `reduction`, a node of the first graph or null, one or two
// parameters at a time, and stores the best under its kind's name or with `by_shape` its own. A
// candidate that the device rejects, or that gives a wrong result, is skipped.
typedef struct {
  const tfcl_graph *graphs[TFCL_MAX_TUNED_GRAPHS];  // The second may be null.
  tfcl_value reduction;
  bool by_shape;
} tfcl_search;

tfcl_status tfcl_run_search(tfcl_arena *arena, tfcl_device *device, const tfcl_search *search,
                            const tfcl_autotune_options *options);
