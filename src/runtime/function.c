// function.c: fingerprints computations and signatures, and compiles for a new signature.
#include "runtime/function.h"

#include <string.h>

#include "base/log.h"
#include "runtime/cache.h"

// Most clusters see one batch size, and one more for the last batch.
enum { LITERAL_SIGNATURES = 2 };

static void add_number(tfcl_text *key, int64_t number) { tfcl_append(key, &number, sizeof number); }

static void add_bytes(tfcl_text *key, const void *bytes, int64_t length) {
  add_number(key, length);
  tfcl_append(key, bytes, tfcl_most(length, 0));
}

static void add_string(tfcl_text *key, const char *string) {
  add_bytes(key, string, string ? (int64_t)strlen(string) : -1);
}

static void add_type(tfcl_text *key, const tfcl_tensor *t) {
  add_number(key, t->dtype);
  add_bytes(key, t->shape.dims, t->shape.rank * (int64_t)sizeof(int64_t));
}

static void add_attr(tfcl_text *key, const tfcl_attr *attr) {
  const tfcl_tensor *t = &attr->tensor;
  add_string(key, attr->name);
  add_number(key, attr->integer);
  add_bytes(key, &attr->real, sizeof attr->real);
  add_string(key, attr->string);
  add_bytes(key, attr->list.at, attr->list.count * (int64_t)sizeof(int64_t));
  add_type(key, t);
  add_bytes(key, t->data,
            t->data ? tfcl_bytes(t->dtype, attr->splat ? &TFCL_SCALAR : &t->shape) : 0);
}

void tfcl_seal_function(tfcl_arena *scratch, tfcl_function *function, bool is_cluster) {
  const tfcl_computation *c = &function->computation;
  tfcl_text key = {.arena = scratch};
  add_number(&key, is_cluster);
  add_bytes(&key, c->inputs.at, c->inputs.count * (int64_t)sizeof *c->inputs.at);
  add_number(&key, c->steps.count);
  for (int s = 0; s < c->steps.count; s++) {
    const tfcl_step *step = &c->steps.at[s];
    add_string(&key, step->def->name);
    add_bytes(&key, step->inputs.at, step->inputs.count * (int64_t)sizeof(tfcl_wire));
    add_number(&key, step->outputs);
    add_number(&key, step->attrs.count);
    for (int a = 0; a < step->attrs.count; a++) add_attr(&key, &step->attrs.at[a]);
  }
  for (int i = 0; i < c->outputs.count; i++) {
    add_bytes(&key, &c->outputs.at[i].wire, sizeof(tfcl_wire));
    add_number(&key, c->outputs.at[i].on_host);
  }
  function->fingerprint = tfcl_fingerprint_of(key.data, key.length);
  function->literal_signatures = is_cluster ? LITERAL_SIGNATURES : 0;
}

tfcl_signature tfcl_signature_of(tfcl_arena *scratch, tfcl_function *function, tfcl_device *device,
                                 const tfcl_tensor *arguments) {
  int count = function->computation.inputs.count;
  tfcl_signature s = {function, device, arguments, TFCL_NEW(scratch, int, count)};
  tfcl_text key = {.arena = scratch};
  tfcl_map variables = {.arena = scratch};
  add_bytes(&key, &function->fingerprint, sizeof function->fingerprint);
  add_number(&key, (intptr_t)device);
  for (int i = 0; i < count; i++) {
    const tfcl_tensor *t = &arguments[i];
    tfcl_input_kind kind = function->computation.inputs.at[i];
    bool shared = kind == TFCL_VARIABLE_INPUT && tfcl_elements(&t->shape);
    s.aliases[i] = shared ? tfcl_map_add(&variables, &t->data, sizeof t->data, i) : i;
    add_number(&key, s.aliases[i]);
    add_type(&key, t);
    if (kind == TFCL_FIXED_INPUT) add_bytes(&key, t->data, tfcl_bytes(t->dtype, &t->shape));
  }
  s.key = tfcl_fingerprint_of(key.data, key.length);
  return s;
}

typedef struct {
  const tfcl_signature *signature;
  tfcl_executable **executable;
} request;

static tfcl_status specialize(tfcl_arena *scratch, void *context) {
  const request *r = context;
  const tfcl_signature *s = r->signature;
  tfcl_function *function = s->function;
  double start = tfcl_now();
  tfcl_builder b = tfcl_new_builder(scratch);
  TFCL_PASS(tfcl_lower(&b, &function->computation, s->arguments, s->aliases));
  bool literal = function->literal_signatures > 0 && function->literal_signatures-- > 0;
  tfcl_sizes sizes = literal ? TFCL_LITERAL_SIZES : TFCL_ARGUMENT_SIZES;
  TFCL_PASS(tfcl_status_note(tfcl_make_executable(s->device, &b.graph, sizes, r->executable), "%s",
                             function->name));
  const tfcl_executable *made = *r->executable;
  if (made->built)
    tfcl_log(TFCL_LOG_COMPILES, "compiled %s: %d ops in %d kernels, %d of them new, in %.2f s",
             function->name, function->computation.steps.count, made->plan.launches.count,
             made->built, tfcl_now() - start);
  return TFCL_OK;
}

tfcl_status tfcl_specialize(const tfcl_signature *signature, tfcl_executable **executable) {
  *executable = NULL;
  TFCL_PASS(tfcl_guard(specialize, &(request){signature, executable}));
  tfcl_cache_add(signature->key, *executable);
  return TFCL_OK;
}
