// function.c: fingerprints computations and signatures, and compiles for a new signature.
#include "runtime/function.h"

#include <string.h>

#include "base/log.h"
#include "ir/interpret.h"
#include "runtime/cache.h"

// Most clusters see one batch size, and one more for the last batch.
enum { LITERAL_SIGNATURES = 2 };

// How many of the latest assumptions are tried for fixed values that are new.
enum { VARIANTS = 4 };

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

void tfcl_seal_function(tfcl_arena *scratch, tfcl_function *function) {
  const tfcl_computation *c = &function->computation;
  tfcl_text key = {.arena = scratch};
  add_number(&key, c->is_cluster);
  add_bytes(&key, c->inputs.at, c->inputs.count * (int64_t)sizeof *c->inputs.at);
  add_number(&key, c->steps.count);
  for (int s = 0; s < c->steps.count; s++) {
    const tfcl_step *step = &c->steps.at[s];
    add_string(&key, step->def->name);
    add_bytes(&key, step->inputs.at, step->inputs.count * (int64_t)sizeof(tfcl_wire));
    add_bytes(&key, step->outputs.at, step->outputs.count * (int64_t)sizeof(tfcl_dtype));
    add_number(&key, step->attrs.count);
    for (int a = 0; a < step->attrs.count; a++) add_attr(&key, &step->attrs.at[a]);
  }
  for (int i = 0; i < c->outputs.count; i++) {
    add_bytes(&key, &c->outputs.at[i].wire, sizeof(tfcl_wire));
    add_number(&key, c->outputs.at[i].on_host);
  }
  function->fingerprint = tfcl_fingerprint_of(key.data, key.length);
  function->literal_signatures = c->is_cluster ? LITERAL_SIGNATURES : 0;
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
  }
  s.key = s.loose_key = tfcl_fingerprint_of(key.data, key.length);
  tfcl_text values = {.arena = scratch};
  for (int i = 0; i < count; i++)
    if (function->computation.inputs.at[i] == TFCL_FIXED_INPUT)
      add_bytes(&values, arguments[i].data, tfcl_bytes(arguments[i].dtype, &arguments[i].shape));
  if (!values.length) return s;
  add_bytes(&values, &s.loose_key, sizeof s.loose_key);
  s.key = tfcl_fingerprint_of(values.data, values.length);
  return s;
}

static tfcl_fingerprint variant_key(const tfcl_signature *s, unsigned variant) {
  return (tfcl_fingerprint){s->loose_key.low + 1 + variant % VARIANTS, s->loose_key.high};
}

typedef struct {
  const tfcl_signature *signature;
  tfcl_executable **executable;
} request;

static tfcl_status find_variant(tfcl_arena *scratch, void *context) {
  const request *r = context;
  const tfcl_signature *s = r->signature;
  void **params = TFCL_NEW(scratch, void *, s->function->computation.inputs.count);
  for (int i = 0; i < s->function->computation.inputs.count; i++) params[i] = s->arguments[i].data;
  for (unsigned variant = 0; variant < VARIANTS; variant++) {
    *r->executable = tfcl_cache_find(variant_key(s, variant));
    if (!*r->executable) continue;
    if (*(const bool *)tfcl_interpret(scratch, (*r->executable)->plan.graph.assumption, params))
      break;
    tfcl_release(*r->executable);
    *r->executable = NULL;
  }
  return TFCL_OK;
}

tfcl_status tfcl_find_executable(const tfcl_signature *signature, tfcl_executable **executable) {
  *executable = tfcl_cache_find(signature->key);
  // An eager op's constants are no part of its assumption.
  if (!*executable && signature->function->computation.is_cluster)
    TFCL_PASS(tfcl_guard(find_variant, &(request){signature, executable}));
  if (*executable) tfcl_count(TFCL_CACHE_HITS, 1);
  return TFCL_OK;
}

static tfcl_status specialize(tfcl_arena *scratch, void *context) {
  const request *r = context;
  const tfcl_signature *s = r->signature;
  tfcl_function *function = s->function;
  double start = tfcl_now();
  tfcl_builder b = tfcl_new_builder(scratch);
  TFCL_PASS(tfcl_lower(&b, &function->computation, s->arguments, s->aliases));
  if (!b.graph.assumption) b.graph.assumption = tfcl_integer(&b, TFCL_BOOL, true);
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
  if (signature->function->computation.is_cluster &&
      !tfcl_same_fingerprint(signature->key, signature->loose_key))
    tfcl_cache_add(variant_key(signature, signature->function->variants++), *executable);
  return TFCL_OK;
}
