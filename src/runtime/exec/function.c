// function.c: fingerprints computations and signatures, and compiles for a new signature.
#include "runtime/exec/function.h"

#include <string.h>

#include "base/counters.h"
#include "base/key.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/system.h"
#include "base/threads.h"
#include "ir/interpret.h"
#include "runtime/exec/background.h"

// For new compile-time constants, the guards of this many recent executables are tried.
enum { MAX_VARIANTS = 4 };

static void add_type(tfcl_strbuf *key, const tfcl_tensor *t) {
  tfcl_key_number(key, t->dtype);
  tfcl_key_bytes(key, t->shape.dims, t->shape.rank * sizeof(int64_t));
}

static void add_attr(tfcl_strbuf *key, const tfcl_attr *attr) {
  const tfcl_tensor *t = &attr->tensor;
  tfcl_key_string(key, attr->name);
  tfcl_key_number(key, attr->integer);
  tfcl_key_number(key, attr->type);
  tfcl_key_bytes(key, &attr->real, sizeof attr->real);
  tfcl_key_string(key, attr->string);
  tfcl_key_number(key, attr->list.count);
  tfcl_key_bytes(key, attr->list.at, tfcl_max_i64(attr->list.count, 0) * sizeof(int64_t));
  add_type(key, t);
  tfcl_key_bytes(key, t->data,
                 t->data ? tfcl_bytes(t->dtype, attr->splat ? &TFCL_SCALAR : &t->shape) : 0);
}

// Hashes the ops and their types. Omits constants: equal ones may be one step or several.
static tfcl_fingerprint structure_of(tfcl_arena *scratch, const tfcl_computation *c) {
  tfcl_fingerprint sum = {c->inputs.count, c->outputs.count};
  for (int s = 0; s < c->steps.count; s++) {
    const tfcl_step *step = &c->steps.at[s];
    tfcl_strbuf key = {.arena = scratch};
    if (!step->inputs.count) continue;
    tfcl_key_string(&key, step->def->name);
    tfcl_key_bytes(&key, step->outputs.at, step->outputs.count * sizeof(tfcl_op_type));
    sum.low += tfcl_key_fingerprint(&key).low;
  }
  return sum;
}

void tfcl_init_function(tfcl_arena *scratch, tfcl_function *function) {
  const tfcl_computation *c = &function->computation;
  tfcl_strbuf key = {.arena = scratch};
  tfcl_key_number(&key, c->is_cluster);
  tfcl_key_number(&key, function->dynamic);
  tfcl_key_bytes(&key, c->inputs.at, c->inputs.count * sizeof *c->inputs.at);
  tfcl_key_number(&key, c->steps.count);
  for (int s = 0; s < c->steps.count; s++) {
    const tfcl_step *step = &c->steps.at[s];
    tfcl_key_string(&key, step->def->name);
    tfcl_key_string(&key, step->def->identity);
    tfcl_key_number(&key, step->is_shape_fn);
    tfcl_key_bytes(&key, step->inputs.at, step->inputs.count * sizeof(tfcl_wire));
    tfcl_key_bytes(&key, step->outputs.at, step->outputs.count * sizeof(tfcl_op_type));
    tfcl_key_bytes(&key, step->input_types.at, step->input_types.count * sizeof(tfcl_op_type));
    for (int a = 0; a < step->attrs.count; a++) add_attr(&key, &step->attrs.at[a]);
  }
  for (int i = 0; i < c->outputs.count; i++) {
    tfcl_key_bytes(&key, &c->outputs.at[i].wire, sizeof(tfcl_wire));
    tfcl_key_number(&key, c->outputs.at[i].on_host);
  }
  function->fingerprint = tfcl_key_fingerprint(&key);
  function->shape_history.structure = structure_of(scratch, c);
  if (!function->persistent) function->cache_group = tfcl_join_cache_group(function->fingerprint);
}

void tfcl_destroy_function(tfcl_function *function) {
  tfcl_leave_cache_group(function->cache_group);
}

static void add_device(tfcl_strbuf *key, const tfcl_device *device) {
  tfcl_key_bytes(key, &device->compiler.fingerprint, sizeof(tfcl_fingerprint));
  tfcl_key_bytes(key, &device->target, offsetof(tfcl_target, tunings));
}

tfcl_signature tfcl_signature_of(tfcl_arena *scratch, tfcl_function *function, tfcl_device *device,
                                 const tfcl_tensor *arguments) {
  const tfcl_computation *c = &function->computation;
  tfcl_signature s = {function, device, arguments, TFCL_NEW(scratch, int, c->inputs.count)};
  tfcl_map variables = {.arena = scratch};
  tfcl_strbuf parts[TFCL_KEY_PARTS];
  for (int p = 0; p < TFCL_KEY_PARTS; p++) parts[p] = (tfcl_strbuf){.arena = scratch};
  add_device(&parts[TFCL_KEY_DEVICE], device);
  for (int i = 0; i < c->inputs.count; i++) {
    const tfcl_tensor *t = &arguments[i];
    bool shared = c->inputs.at[i] == TFCL_VARIABLE_INPUT && t->data && tfcl_elements(&t->shape);
    s.aliases[i] = shared ? tfcl_map_add(&variables, &t->data, sizeof t->data, i) : i;
    if (shared) tfcl_key_number(&parts[TFCL_KEY_ALIASES], s.aliases[i]);
    add_type(&parts[TFCL_KEY_SHAPES], t);
    if (tfcl_is_folded(c, i, t))
      tfcl_key_bytes(&parts[TFCL_KEY_GUARANTEED], t->data, tfcl_bytes(t->dtype, &t->shape));
    else if (c->inputs.at[i] == TFCL_CONST_INPUT)
      tfcl_key_bytes(&parts[TFCL_KEY_CONST_ARGS], t->data, tfcl_bytes(t->dtype, &t->shape));
  }
  for (int p = 0; p < TFCL_KEY_PARTS; p++)
    if (parts[p].length) s.parts[p] = tfcl_key_fingerprint(&parts[p]);
  s.parts[TFCL_KEY_COMPUTATION] = function->fingerprint;
  s.fingerprint = tfcl_fingerprint_of(s.parts, sizeof s.parts);
  return s;
}

// Identical devices share a fingerprint, but each has its own executable.
static tfcl_fingerprint exact_key(const tfcl_signature *s) {
  return (tfcl_fingerprint){s->fingerprint.low, s->fingerprint.high + s->device->number};
}

static tfcl_fingerprint variant_key(const tfcl_signature *s, unsigned variant) {
  tfcl_fingerprint partial = tfcl_fingerprint_of(s->parts, TFCL_KEY_CONST_ARGS * sizeof *s->parts);
  return (tfcl_fingerprint){partial.low + variant % MAX_VARIANTS, partial.high + s->device->number};
}

// An eager op's constants are compiled in, and are not covered by its guard.
static bool has_variants(const tfcl_signature *s) {
  return s->function->computation.is_cluster &&
         !tfcl_same_fingerprint(s->parts[TFCL_KEY_CONST_ARGS], (tfcl_fingerprint){0});
}

static tfcl_status find_variant(tfcl_arena *scratch, const tfcl_signature *s,
                                tfcl_executable **executable) {
  void **params = TFCL_NEW(scratch, void *, s->function->computation.inputs.count);
  for (int i = 0; i < s->function->computation.inputs.count; i++) params[i] = s->arguments[i].data;
  for (unsigned variant = 0; variant < MAX_VARIANTS; variant++) {
    *executable = tfcl_cache_find(variant_key(s, variant));
    if (!*executable) continue;
    if (*(const bool *)tfcl_interpret(scratch, (*executable)->plan.graph.guard, params)) break;
    tfcl_release(*executable);
    *executable = NULL;
  }
  return TFCL_OK;
}

tfcl_status tfcl_find_executable(const tfcl_signature *signature, tfcl_executable **executable) {
  *executable = tfcl_cache_find(exact_key(signature));
  if (!*executable && has_variants(signature))
    TFCL_RETURN_IF_ERROR(TFCL_WITH_ARENA(find_variant, signature, executable));
  if (*executable) tfcl_count(TFCL_CACHE_HITS, 1);
  return TFCL_OK;
}

tfcl_status tfcl_lower_signature(tfcl_arena *arena, const tfcl_signature *s, tfcl_lowered *out) {
  tfcl_function *function = s->function;
  tfcl_builder b = tfcl_new_builder(arena);
  TFCL_RETURN_IF_ERROR(tfcl_lower(&b, &function->computation, s->arguments, s->aliases));
  tfcl_assertion_outputs assertions = tfcl_add_assertion_outputs(&b);
  if (!b.graph.guard) b.graph.guard = tfcl_integer(&b, TFCL_BOOL, true);
  *out = (tfcl_lowered){b.graph, TFCL_DYNAMIC_SHAPES, assertions};
  // Eager ops see too many different shapes to compile for each.
  if (function->computation.is_cluster && !function->dynamic)
    out->shape_mode = tfcl_choose_shape_mode(&function->shape_history, s->fingerprint);
  return TFCL_OK;
}

// Names the first part of the key that differs from this function's previous cache miss.
static const char *explain_miss(const tfcl_signature *s) {
  static const char *const reasons[TFCL_KEY_PARTS + 1] = {
      [TFCL_KEY_COMPUTATION] = "a new computation",
      [TFCL_KEY_DEVICE] = "another device",
      [TFCL_KEY_SHAPES] = "new shapes",
      [TFCL_KEY_ALIASES] = "variables that are shared in a new way",
      [TFCL_KEY_GUARANTEED] = "new values of guaranteed constants",
      [TFCL_KEY_CONST_ARGS] = "new values of shape or axis arguments",
      [TFCL_KEY_PARTS] = "a signature that the memory cache had evicted",
  };
  static tfcl_mutex lock;
  tfcl_fingerprint *last = s->function->last_miss;
  int part = 0;
  tfcl_lock(&lock);
  while (part < TFCL_KEY_PARTS && tfcl_same_fingerprint(s->parts[part], last[part])) part++;
  memcpy(last, s->parts, sizeof s->parts);
  tfcl_unlock(&lock);
  return reasons[part];
}

static tfcl_status specialize(tfcl_arena *scratch, const tfcl_signature *s,
                              const tfcl_lowered *lowered, tfcl_listing_text *text,
                              tfcl_executable **executable) {
  tfcl_function *function = s->function;
  double start = tfcl_now();
  tfcl_lowered l = lowered ? *lowered : (tfcl_lowered){0};
  if (!lowered) TFCL_RETURN_IF_ERROR(tfcl_lower_signature(scratch, s, &l));
  bool eager = function->persistent && !function->computation.is_cluster;
  tfcl_status status =
      eager && tfcl_builds_in_background()
          ? tfcl_make_unbuilt_executable(s->device, &l.graph, executable)
          : tfcl_make_executable(s->device, &l.graph, l.shape_mode, text, executable);
  if (status != TFCL_OK) return tfcl_status_note(status, "%s", function->name);
  tfcl_executable *created = *executable;
  created->reporting =
      (tfcl_assertion_outputs){l.assertions.host_result, l.assertions.device_param};
  tfcl_keep_assertions(&created->arena, &created->reporting.all, &l.assertions.all);
  if (created->unbuilt) tfcl_build_in_background(created);
  if (has_variants(s))
    tfcl_cache_put(function->cache_group, variant_key(s, function->variant_count++), created);
  const char *reason = explain_miss(s);
  if (function->computation.is_cluster || created->origins.built || created->origins.loaded)
    tfcl_log(TFCL_LOG_COMPILES,
             "compiled %s for %s: %d ops in %d kernels with %s shapes, %d built and %d loaded, "
             "in %.2f s",
             function->name, reason, function->computation.steps.count,
             created->plan.launches.count,
             l.shape_mode == TFCL_STATIC_SHAPES ? "static" : "dynamic", created->origins.built,
             created->origins.loaded, tfcl_now() - start);
  return TFCL_OK;
}

tfcl_status tfcl_specialize(const tfcl_signature *s, const tfcl_lowered *lowered,
                            tfcl_listing_text *text, tfcl_executable **executable) {
  tfcl_watch_for_interrupts();
  tfcl_link claim = {exact_key(s)};
  if ((*executable = tfcl_cache_find_or_claim(&claim))) return TFCL_OK;
  tfcl_status status = TFCL_WITH_ARENA(specialize, s, lowered, text, executable);
  if (status == TFCL_OK) tfcl_cache_put(s->function->cache_group, claim.key, *executable);
  tfcl_cache_unclaim(&claim);
  return status;
}
