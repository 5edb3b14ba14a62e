// constants.c: an OpKernel's LRU cache for guaranteed constants. It holds host copies of small
// ones, and the packed forms of large ones.
//
// A constant is identified by its address. That is safe because the cache keeps a reference to its
// buffer: TensorFlow neither reuses nor writes to a shared buffer, not even a variable's.
//
// It also holds what was folded from variables. A reference would make their next update copy them,
// so they are identified by the version of their memory.
#include <stdlib.h>

#include "base/counters.h"
#include "base/key.h"
#include "base/table.h"
#include "plugin/kernels/call.h"

enum { ENTRIES_PER_CONSTANT = 64 };

// The process has one reference per buffer, so that it can tell when no other owner is left.
typedef struct {
  tfcl_link link;
  TF_Tensor *tensor;
  int users;
} buffer_ref;

struct tfcl_constant_entry {
  struct tfcl_constant_entry *next;
  tfcl_fingerprint key;
  TFCL_LIST(buffer_ref *) buffers;
  TFCL_LIST(TF_Tensor *) packed;
  void *host_copy;
  tfcl_arena arena;
};

static tfcl_table buffer_refs;
static tfcl_mutex buffer_refs_lock;

static tfcl_status retain_input(const tfcl_call *c, int input, buffer_ref **out) {
  TF_Tensor *tensor = NULL;
  tf.GetInput(c->context, input, &tensor, c->status);
  TFCL_RETURN_IF_ERROR(tfcl_status_from_tf(c->status));
  size_t extent[] = {(size_t)tf.TensorData(tensor), tf.TensorByteSize(tensor)};
  tfcl_fingerprint key = tfcl_fingerprint_of(extent, sizeof extent);
  tfcl_lock(&buffer_refs_lock);
  buffer_ref *ref = *out = tfcl_table_find(&buffer_refs, key);
  if (!ref && (ref = *out = malloc(sizeof *ref))) {
    *ref = (buffer_ref){{key}, tensor};
    tensor = NULL;
    tfcl_table_add(&buffer_refs, &ref->link);
  }
  if (ref) ref->users++;
  tfcl_unlock(&buffer_refs_lock);
  tf.DeleteTensor(tensor);
  return ref ? TFCL_OK : tfcl_out_of_memory();
}

static void release_buffer(buffer_ref *ref) {
  tfcl_lock(&buffer_refs_lock);
  bool last = ref && --ref->users == 0;
  if (last) tfcl_table_remove(&buffer_refs, &ref->link);
  tfcl_unlock(&buffer_refs_lock);
  if (!last) return;
  tf.DeleteTensor(ref->tensor);
  free(ref);
}

// Unlinks the entry and frees it.
static void remove_entry(struct tfcl_constant_entry **slot) {
  struct tfcl_constant_entry *entry = *slot;
  *slot = entry->next;
  for (int i = 0; i < entry->buffers.count; i++) release_buffer(entry->buffers.at[i]);
  for (int i = 0; i < entry->packed.count; i++) tf.DeleteTensor(entry->packed.at[i]);
  tfcl_arena_release(&entry->arena);
  free(entry);
}

void tfcl_clear_constants(tfcl_op_kernel *kernel) {
  while (kernel->constants) remove_entry(&kernel->constants);
}

// An entry can be hit again only while each of its buffers has another owner.
static bool is_reachable(const struct tfcl_constant_entry *entry) {
  for (int i = 0; i < entry->buffers.count; i++)
    if (tf.TensorMaybeMove(entry->buffers.at[i]->tensor)) return false;
  return true;
}

static void evict(tfcl_op_kernel *kernel) {
  int capacity = ENTRIES_PER_CONSTANT * kernel->function.computation.guaranteed.count;
  for (struct tfcl_constant_entry **slot = &kernel->constants; *slot;)
    if (is_reachable(*slot) && --capacity > 0)
      slot = &(*slot)->next;
    else
      remove_entry(slot);
}

typedef struct {
  tfcl_call *call;
  tfcl_fingerprint work_key;
  tfcl_ints inputs;
  tfcl_status (*fill)(tfcl_call *c, const tfcl_ints *inputs, struct tfcl_constant_entry *entry);
} lookup;

static bool is_variable(const tfcl_call *c, int input) {
  return c->kernel->function.computation.inputs.at[input] == TFCL_VARIABLE_INPUT;
}

static tfcl_status fill_entry(tfcl_arena *scratch, const lookup *r) {
  (void)scratch;
  struct tfcl_constant_entry *entry = r->call->kernel->constants;
  for (int i = 0; i < r->inputs.count && !is_variable(r->call, r->inputs.at[i]); i++) {
    TFCL_PUSH(&entry->arena, entry->buffers, NULL);
    TFCL_RETURN_IF_ERROR(retain_input(r->call, r->inputs.at[i], &entry->buffers.at[i]));
  }
  return r->fill(r->call, &r->inputs, entry);
}

// Locks the kernel's cache, finds or creates the entry, and moves it to the front.
static tfcl_status get_or_create(lookup r) {
  tfcl_call *c = r.call;
  tfcl_strbuf text = {.arena = c->arena};
  tfcl_key_bytes(&text, &r.work_key, sizeof r.work_key);
  for (int i = 0; i < r.inputs.count; i++) {
    const tfcl_tensor *t = &c->arguments[r.inputs.at[i]];
    tfcl_key_number(&text, (intptr_t)t->data);
    int64_t bytes = tfcl_bytes(t->dtype, &t->shape);
    tfcl_key_number(
        &text, is_variable(c, r.inputs.at[i]) ? (int64_t)tfcl_version_of(t->data, bytes) : bytes);
  }
  tfcl_fingerprint key = tfcl_key_fingerprint(&text);
  tfcl_lock(&c->kernel->constants_lock);
  c->constants_locked = true;
  struct tfcl_constant_entry **slot = &c->kernel->constants;
  while (*slot && !tfcl_same_fingerprint((*slot)->key, key)) slot = &(*slot)->next;
  struct tfcl_constant_entry *found = *slot, *entry = found ? found : calloc(1, sizeof *entry);
  if (!entry) return tfcl_out_of_memory();
  if (found)
    *slot = found->next;
  else
    evict(c->kernel);
  entry->key = key, entry->next = c->kernel->constants;
  c->kernel->constants = entry;
  tfcl_status status = found ? TFCL_OK : TFCL_WITH_ARENA(fill_entry, &r);
  if (status != TFCL_OK) remove_entry(&c->kernel->constants);
  return status;
}

void tfcl_unlock_constants(tfcl_call *c) {
  if (c->constants_locked) tfcl_unlock(&c->kernel->constants_lock);
  c->constants_locked = false;
}

static tfcl_status download(tfcl_call *c, const tfcl_ints *inputs,
                            struct tfcl_constant_entry *entry) {
  const tfcl_tensor *t = &c->arguments[inputs->at[0]];
  int64_t bytes = tfcl_bytes(t->dtype, &t->shape);
  entry->host_copy = tfcl_arena_alloc(&entry->arena, bytes, 1);
  return tfcl_download(entry->host_copy, t->data, bytes);
}

tfcl_status tfcl_fetch_folded_constants(tfcl_call *c) {
  const tfcl_computation *computation = &c->kernel->function.computation;
  for (int i = 0; i < computation->guaranteed.count; i++) {
    int input = computation->guaranteed.at[i];
    tfcl_tensor *t = &c->arguments[input];
    if (computation->inputs.at[input] != TFCL_DEVICE_INPUT || !tfcl_elements(&t->shape) ||
        !tfcl_is_folded(computation, input, t))
      continue;
    TFCL_RETURN_IF_ERROR(get_or_create((lookup){c, {0}, {&input, 1}, download}));
    t->data =
        tfcl_arena_copy(c->arena, c->kernel->constants->host_copy, tfcl_bytes(t->dtype, &t->shape));
    tfcl_unlock_constants(c);
  }
  return TFCL_OK;
}

static tfcl_status run_packing(tfcl_call *c, const tfcl_ints *inputs,
                               struct tfcl_constant_entry *entry) {
  tfcl_executable *packing = c->executable->packing;
  const tfcl_graph *graph = &packing->plan.graph;
  void **params = TFCL_NEW(c->arena, void *, inputs->count);
  void **results = TFCL_NEW(c->arena, void *, graph->results.count);
  for (int i = 0; i < inputs->count; i++) params[i] = c->arguments[inputs->at[i]].data;
  for (int i = 0; i < graph->results.count; i++) {
    tfcl_value x = graph->results.at[i].value;
    TFCL_PUSH(&entry->arena, entry->packed, NULL);
    TFCL_RETURN_IF_ERROR(tfcl_allocate_tensor(c, tfcl_bytes_of(x), &entry->packed.at[i]));
    results[i] = tf.TensorData(entry->packed.at[i]);
  }
  tfcl_count(TFCL_PACKINGS, 1);
  return tfcl_run_with_scratch(c, packing, &(tfcl_bindings){params, results});
}

tfcl_status tfcl_pack_constants(tfcl_call *c, void **packed) {
  const tfcl_executable *e = c->executable;
  if (!e->packing) return TFCL_OK;
  TFCL_RETURN_IF_ERROR(get_or_create((lookup){c, e->packing_key, e->constants, run_packing}));
  const struct tfcl_constant_entry *entry = c->kernel->constants;
  for (int i = 0; i < entry->packed.count; i++) packed[i] = tf.TensorData(entry->packed.at[i]);
  return TFCL_OK;
}
