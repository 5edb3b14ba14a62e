// shape_policy.c: a cluster's first signatures get literals. A function that is traced anew for
// each shape gives a new cluster each time, so the clusters with one skeleton also share an
// allowance.
#include "runtime/exec/shape_policy.h"

#include <pthread.h>

enum { SKELETONS = 256, LITERALS_PER_SKELETON = 12 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// A skeleton that loses its slot to another starts afresh.
static struct allowance {
  tfcl_fingerprint skeleton, literal[LITERALS_PER_SKELETON];
} allowances[SKELETONS];

// The slot that has the signature, or else a free one, or else null.
static tfcl_fingerprint *slot_for(tfcl_fingerprint signature, tfcl_fingerprint *slots, int count) {
  for (int i = 0; i < count; i++)
    if (tfcl_same_fingerprint(slots[i], signature) || !(slots[i].low | slots[i].high))
      return &slots[i];
  return NULL;
}

tfcl_shape_mode tfcl_choose_shape_mode(tfcl_shape_history *history, tfcl_fingerprint signature) {
  pthread_mutex_lock(&lock);
  struct allowance *allowance = &allowances[history->skeleton.low % SKELETONS];
  if (!tfcl_same_fingerprint(allowance->skeleton, history->skeleton))
    *allowance = (struct allowance){history->skeleton};
  tfcl_fingerprint *own = slot_for(signature, history->literal, TFCL_STATIC_SIGNATURES);
  tfcl_fingerprint *shared = slot_for(signature, allowance->literal, LITERALS_PER_SKELETON);
  if (own && shared) *own = *shared = signature;
  pthread_mutex_unlock(&lock);
  return own && shared ? TFCL_STATIC_SHAPES : TFCL_DYNAMIC_SHAPES;
}
