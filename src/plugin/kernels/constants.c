// constants.c: what a kernel remembers of its guaranteed constants: a copy on the host of a small
// one, and what packing has made of large ones.
//
// A constant is known by its address. That is safe because its buffer is held meanwhile: TensorFlow
// neither reuses a buffer that has another holder nor writes to it, not even a variable's.
#include <stdlib.h>

#include "base/counters.h"
#include "base/key.h"
#include "base/table.h"
#include "plugin/kernels/call.h"

enum { PACKS_PER_CONSTANT = 64 };

// There is one for each buffer in the process, so that it can tell when it is the last holder.
typedef struct {
  tfcl_link link;
  TF_Tensor *tensor;
  int packs;
} hold;

struct tfcl_pack {
  struct tfcl_pack *older;
  tfcl_fingerprint key;
  TFCL_LIST(hold *) holds;
  TFCL_LIST(TF_Tensor *) packed;
  void *elements;
  tfcl_arena arena;
};

static tfcl_table holds;
static pthread_mutex_t holds_lock = PTHREAD_MUTEX_INITIALIZER;

static tfcl_status take_hold(const tfcl_call *c, int input, hold **taken) {
  TF_Tensor *tensor = NULL;
  tf.GetInput(c->context, input, &tensor, c->status);
  TFCL_RETURN_IF_ERROR(tfcl_take_status(c->status));
  size_t extent[] = {(size_t)tf.TensorData(tensor), tf.TensorByteSize(tensor)};
  tfcl_fingerprint key = tfcl_fingerprint_of(extent, sizeof extent);
  pthread_mutex_lock(&holds_lock);
  hold *h = *taken = tfcl_table_find(&holds, key);
  if (!h && (h = *taken = malloc(sizeof *h))) {
    *h = (hold){{key}, tensor};
    tensor = NULL;
    tfcl_table_add(&holds, &h->link);
  }
  if (h) h->packs++;
  pthread_mutex_unlock(&holds_lock);
  tf.DeleteTensor(tensor);
  return h ? TFCL_OK : tfcl_out_of_memory();
}

static void let_go(hold *h) {
  pthread_mutex_lock(&holds_lock);
  bool last = h && --h->packs == 0;
  if (last) tfcl_table_remove(&holds, &h->link);
  pthread_mutex_unlock(&holds_lock);
  if (!last) return;
  tf.DeleteTensor(h->tensor);
  free(h);
}

// Takes the pack out of its chain.
static void discard(struct tfcl_pack **place) {
  struct tfcl_pack *pack = *place;
  *place = pack->older;
  for (int i = 0; i < pack->holds.count; i++) let_go(pack->holds.at[i]);
  for (int i = 0; i < pack->packed.count; i++) tf.DeleteTensor(pack->packed.at[i]);
  tfcl_arena_release(&pack->arena);
  free(pack);
}

void tfcl_discard_packs(tfcl_op_kernel *kernel) {
  while (kernel->packs) discard(&kernel->packs);
}

static bool can_come_again(const struct tfcl_pack *pack) {
  for (int i = 0; i < pack->holds.count; i++)
    if (tf.TensorMaybeMove(pack->holds.at[i]->tensor)) return false;
  return true;
}

static void make_room(tfcl_op_kernel *kernel) {
  int room = PACKS_PER_CONSTANT * kernel->function.computation.guaranteed.count;
  for (struct tfcl_pack **place = &kernel->packs; *place;)
    if (can_come_again(*place) && --room > 0)
      place = &(*place)->older;
    else
      discard(place);
}

typedef struct {
  tfcl_call *call;
  tfcl_fingerprint work;
  tfcl_ints inputs;
  tfcl_status (*fill)(tfcl_call *c, const tfcl_ints *inputs, struct tfcl_pack *pack);
} request;

static tfcl_status fill_newest(tfcl_arena *scratch, void *context) {
  (void)scratch;
  const request *r = context;
  struct tfcl_pack *pack = r->call->kernel->packs;
  for (int i = 0; i < r->inputs.count; i++) {
    TFCL_PUSH(&pack->arena, pack->holds, NULL);
    TFCL_RETURN_IF_ERROR(take_hold(r->call, r->inputs.at[i], &pack->holds.at[i]));
  }
  return r->fill(r->call, &r->inputs, pack);
}

// Locks the kernel's packs, and makes the one that is asked for the newest.
static tfcl_status bring_forward(request r) {
  tfcl_call *c = r.call;
  tfcl_strbuf text = {.arena = c->arena};
  tfcl_key_bytes(&text, &r.work, sizeof r.work);
  for (int i = 0; i < r.inputs.count; i++) {
    const tfcl_tensor *t = &c->arguments[r.inputs.at[i]];
    tfcl_key_number(&text, (intptr_t)t->data);
    tfcl_key_number(&text, tfcl_bytes(t->dtype, &t->shape));
  }
  tfcl_fingerprint key = tfcl_key_fingerprint(&text);
  c->holds_packs = pthread_mutex_lock(&c->kernel->packs_lock) == 0;
  struct tfcl_pack **place = &c->kernel->packs;
  while (*place && !tfcl_same_fingerprint((*place)->key, key)) place = &(*place)->older;
  struct tfcl_pack *found = *place, *pack = found ? found : calloc(1, sizeof *pack);
  if (!pack) return tfcl_out_of_memory();
  if (found)
    *place = found->older;
  else
    make_room(c->kernel);
  pack->key = key, pack->older = c->kernel->packs;
  c->kernel->packs = pack;
  tfcl_status status = found ? TFCL_OK : tfcl_with_arena(fill_newest, &r);
  if (status != TFCL_OK) discard(&c->kernel->packs);
  return status;
}

void tfcl_unlock_packs(tfcl_call *c) {
  if (c->holds_packs) pthread_mutex_unlock(&c->kernel->packs_lock);
  c->holds_packs = false;
}

static tfcl_status download(tfcl_call *c, const tfcl_ints *inputs, struct tfcl_pack *pack) {
  const tfcl_tensor *t = &c->arguments[inputs->at[0]];
  int64_t bytes = tfcl_bytes(t->dtype, &t->shape);
  pack->elements = tfcl_arena_alloc(&pack->arena, bytes, 1);
  return tfcl_download(pack->elements, t->data, bytes);
}

tfcl_status tfcl_fetch_folded_constants(tfcl_call *c) {
  const tfcl_computation *computation = &c->kernel->function.computation;
  for (int i = 0; i < computation->guaranteed.count; i++) {
    int input = computation->guaranteed.at[i];
    tfcl_tensor *t = &c->arguments[input];
    if (computation->inputs.at[input] != TFCL_DEVICE_INPUT || !tfcl_elements(&t->shape) ||
        !tfcl_is_folded(computation, input, t))
      continue;
    TFCL_RETURN_IF_ERROR(bring_forward((request){c, {0}, {&input, 1}, download}));
    t->data =
        tfcl_arena_copy(c->arena, c->kernel->packs->elements, tfcl_bytes(t->dtype, &t->shape));
    tfcl_unlock_packs(c);
  }
  return TFCL_OK;
}

static tfcl_status run_packing(tfcl_call *c, const tfcl_ints *inputs, struct tfcl_pack *pack) {
  tfcl_executable *packing = c->executable->packing;
  const tfcl_graph *graph = &packing->plan.graph;
  void **params = TFCL_NEW(c->arena, void *, inputs->count);
  void **results = TFCL_NEW(c->arena, void *, graph->results.count);
  for (int i = 0; i < inputs->count; i++) params[i] = c->arguments[inputs->at[i]].data;
  for (int i = 0; i < graph->results.count; i++) {
    tfcl_value x = graph->results.at[i].value;
    TFCL_PUSH(&pack->arena, pack->packed, NULL);
    TFCL_RETURN_IF_ERROR(tfcl_allocate(c, tfcl_bytes_of(x), &pack->packed.at[i]));
    results[i] = tf.TensorData(pack->packed.at[i]);
  }
  tfcl_count(TFCL_PACKINGS, 1);
  return tfcl_run_with_scratch(c, packing, &(tfcl_bindings){params, results});
}

tfcl_status tfcl_pack_constants(tfcl_call *c, void **packed) {
  const tfcl_executable *e = c->executable;
  if (!e->packing) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(bring_forward((request){c, e->packing_key, e->constants, run_packing}));
  const struct tfcl_pack *pack = c->kernel->packs;
  for (int i = 0; i < pack->packed.count; i++) packed[i] = tf.TensorData(pack->packed.at[i]);
  return TFCL_OK;
}
