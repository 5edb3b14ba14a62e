// fuse.h: the pass that replaces attention and its gradients with block kernels.
#pragma once

#include "compiler/rewrite/rewrite.h"

// Replaces the builder's graph by one with fused attention, if it has any. That has no guard.
bool tfcl_fuse_attention(tfcl_builder *b, const tfcl_unit *unit);
