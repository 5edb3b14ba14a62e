// shape_policy.c: a cluster's first signatures get static shapes. A function that is retraced for
// each shape gives a new cluster each time, so clusters with the same structure also share a quota.
#include "runtime/exec/shape_policy.h"

#include "base/threads.h"

enum { QUOTA_SLOTS = 256, STATIC_PER_STRUCTURE = 12 };

static tfcl_mutex lock;

// Direct-mapped: a structure that loses its slot to another starts again.
static struct quota {
  tfcl_fingerprint structure, static_signatures[STATIC_PER_STRUCTURE];
} quotas[QUOTA_SLOTS];

// The slot that has the signature, or else a free one, or else null.
static tfcl_fingerprint *find_slot(tfcl_fingerprint signature, tfcl_fingerprint *slots, int count) {
  for (int i = 0; i < count; i++)
    if (tfcl_same_fingerprint(slots[i], signature) || !(slots[i].low | slots[i].high))
      return &slots[i];
  return NULL;
}

tfcl_shape_mode tfcl_choose_shape_mode(tfcl_shape_history *history, tfcl_fingerprint signature) {
  tfcl_lock(&lock);
  struct quota *quota = &quotas[history->structure.low % QUOTA_SLOTS];
  if (!tfcl_same_fingerprint(quota->structure, history->structure))
    *quota = (struct quota){history->structure};
  tfcl_fingerprint *own = find_slot(signature, history->static_signatures, TFCL_STATIC_SIGNATURES);
  tfcl_fingerprint *shared = find_slot(signature, quota->static_signatures, STATIC_PER_STRUCTURE);
  if (own && shared) *own = *shared = signature;
  tfcl_unlock(&lock);
  return own && shared ? TFCL_STATIC_SHAPES : TFCL_DYNAMIC_SHAPES;
}
