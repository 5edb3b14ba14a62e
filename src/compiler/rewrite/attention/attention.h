// attention.h: fused attention, which never stores its scores.
//
// *Scores* are the matrices of queries by keys that come from a dot with a short K, with all that
// is computed from them element by element: masked, exponentiated, dropped out, or a gradient of
// those. A *consumer* reduces scores along one of their two axes, or contracts that in a dot. If
// one consumer is a maximum, as in a softmax, and nothing else uses the scores, then block kernels
// compute the consumers, and each makes the tiles of scores that it needs.
//
// That alone is right for any formula and any backward pass. Three facts of the softmax then save
// work where they apply: see softmax.c.
#pragma once

#include "compiler/nest/unit.h"
#include "ir/block.h"

enum { TFCL_QUERIES, TFCL_KEYS };  // The axes of scores. A softmax is along the keys.

typedef struct {
  tfcl_value node, scores;
  tfcl_value values;  // A dot's other operand, or null.
  tfcl_value output;  // The node, or its only user if that rounds it to a half type.
  int axis;           // The one that it reduces.
  // It is computed together with the maximum, and rescaled as that grows (online softmax). These
  // factors and divisors are the same along a row, and are applied at the end.
  bool online;
  tfcl_values factors, divisors;
  // If not null, scores dO V^T: it is the sum over each row of dO times the dot `forward`.
  tfcl_value gradient, forward;
} tfcl_consumer;

typedef struct {
  int64_t batch, sizes[2];
  TFCL_LIST(tfcl_consumer) consumers;  // In the graph's order.
  tfcl_value peak;                     // The maximum.
  tfcl_value exponential;              // Of the maximum's operand minus the maximum; or null.
  tfcl_value masking;  // A SELECT that gives that operand a very low value; or null.
  bool fused;
} tfcl_attention;

typedef struct {
  tfcl_attention *attention;  // If it is scores.
  bool transposed;            // Its last axis is the queries.
  tfcl_consumer *consumer;    // If it is one.
  int level;  // How many kernels of attention must run, one after another, before it.
} tfcl_attention_info;

typedef struct {
  const tfcl_unit *unit;
  const tfcl_graph *graph;
  tfcl_attention_info *info;  // Per node.
  TFCL_LIST(tfcl_attention *) all;
} tfcl_attentions;

// The consumers that one kernel computes. They have the same level and axis.
typedef struct {
  tfcl_attention *attention;
  int level, axis;
  TFCL_LIST(const tfcl_consumer *) consumers;
  tfcl_values inputs;
  tfcl_custom
      *kernel;  // Each output is [batch, the other axis] or [batch, that, the values' last].
} tfcl_attention_kernel;

// The position in the shape of `x` of an axis of the scores `like`.
static inline int64_t tfcl_score_axis(const tfcl_attentions *s, tfcl_value like, int axis) {
  return like->shape.rank - 2 + (axis != s->info[like->id].transposed);
}

// scores.c: finds each attention's scores and consumers.
tfcl_attentions tfcl_find_attention(const tfcl_unit *unit, const tfcl_graph *graph,
                                    const bool *live);

// softmax.c: sets each attention's `exponential` and `masking`, each consumer's ways of saving
// work, and each node's level.
void tfcl_analyze_softmax(tfcl_attentions *s);

// If `x`, an operand of the scores `user`, is the same along each row: the tensor of those values.
tfcl_value tfcl_row_values(const tfcl_attentions *s, tfcl_value user, tfcl_value x);

// Whether the scores `x` are zero wherever the exponential is.
bool tfcl_vanishes(const tfcl_attentions *s, tfcl_value x);

// tiles.c: the tiles of a kernel's body.

typedef struct {
  tfcl_map positions;
  tfcl_values values;
} tfcl_memo;

typedef struct {
  const tfcl_attentions *s;
  tfcl_attention_kernel *kernel;
  tfcl_builder *b;
  tfcl_value batch, indices[2];  // The current ones.
  tfcl_value peak;               // In the online softmax: the maximum so far, as a column.
  tfcl_memo tensors, scores;
} tfcl_attention_body;

// Moves on to other indices along an axis.
void tfcl_move_tiles(tfcl_attention_body *t, int axis, tfcl_value indices);

// The tile [queries, keys] of scores, and of another operand of the scores `user`.
tfcl_value tfcl_score_tile(tfcl_attention_body *t, tfcl_value x);
tfcl_value tfcl_operand_tile(tfcl_attention_body *t, tfcl_value user, tfcl_value x);

// The current queries or keys of a dot's operand, with its other axis last. That is the operand's
// last but one if `transposed`.
tfcl_value tfcl_matrix_tile(tfcl_attention_body *t, tfcl_value x, int axis, bool transposed);

// The current queries of a tensor with an element for each.
tfcl_value tfcl_row_tile(tfcl_attention_body *t, tfcl_value x);

// x - peak, or 0 while a row has only -infinity.
tfcl_value tfcl_below_peak(tfcl_builder *b, tfcl_value x, tfcl_value peak);

// kernel.c: sets `inputs` and `kernel`. Returns false if no tiles fit the device.
bool tfcl_build_attention(const tfcl_attentions *s, tfcl_attention_kernel *kernel);
