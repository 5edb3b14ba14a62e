// implement.c: tfcl.implement(), which makes a Python function an op's formula. For each new
// signature Python traces the function, and the traced graph is inlined in place of the op.
#include <stdlib.h>

#include "plugin/lowering/lowering.h"
#include "plugin/python/python.h"

typedef struct {
  tfcl_implemented_op op;  // First, so that a pointer to it can be cast to this struct.
  tfcl_tracer *trace;
  tfcl_arena arena;
} implementation;

static tfcl_value lower(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_user_formula *self = tfcl_user_formula_of(args);
  tfcl_tensor_info *inputs = TFCL_NEW(b->arena, tfcl_tensor_info, args->inputs);
  for (int k = 0; k < args->inputs; k++)
    inputs[k] =
        (tfcl_tensor_info){(tfcl_dtype)tfcl_tf_type(args->in[k]->dtype), args->in[k]->shape};
  ProtobufCBinaryData node = tfcl_serialize(b->arena, &self->node->base);
  tfcl_trace_result result = {b};
  ((const implementation *)self->impl)->trace(&result, node.data, node.len, inputs, args->inputs);
  if (!result.cluster) return tfcl_fail(b, TFCL_CANCELLED, "its implementation was interrupted");

  tfcl_computation *c = TFCL_NEW(b->arena, tfcl_computation, 1);
  tfcl_rng_states states = {0};
  if (tfcl_record_status(
          b, tfcl_import_cluster(&(tfcl_importer){b->arena, c, &states}, result.cluster)) &&
      tfcl_require(b, !states.count,
                   "its implementation draws random numbers; use the stateless ops") &&
      tfcl_require(b, c->outputs.count == args->outputs,
                   "its implementation gives %d of %d outputs", c->outputs.count, args->outputs))
    tfcl_inline(b, c, args->in, args->out);
  return args->out[0];
}

typedef struct {
  tfcl_trace_result *result;
  bool failed;
  const char *bytes;
  size_t length;
} reply;

static tfcl_status parse_reply(tfcl_arena *scratch, void *context) {
  (void)scratch;
  const reply *r = context;
  tfcl_builder *b = r->result->b;
  if (r->failed)
    tfcl_fail(b, TFCL_INVALID_ARGUMENT, "its implementation failed: %s", r->bytes);
  else
    r->result->cluster = TFCL_PARSE(b->arena, node_def, r->bytes, r->length);
  return TFCL_OK;
}

// tfcl_with_arena() keeps a failed allocation from unwinding through Python.
void tfcl_python_answer(tfcl_trace_result *result, bool failed, const char *bytes, size_t length) {
  tfcl_status_free(tfcl_with_arena(parse_reply, &(reply){result, failed, bytes, length}));
}

typedef struct {
  const tfcl_implement_args *args;
  implementation *impl;
} request;

static tfcl_status register_implementation(tfcl_arena *scratch, void *context) {
  const request *r = context;
  implementation *impl = r->impl;
  impl->op.tf_op = TFCL_PARSE(&impl->arena, op_def, r->args->tf_op, r->args->length);
  if (!impl->op.tf_op) return tfcl_error(TFCL_INTERNAL, "an op's definition cannot be read");
  impl->op.def = (tfcl_op_def){impl->op.tf_op->name,
                               lower,
                               r->args->types,
                               .const_args = r->args->const_args,
                               .flags = TFCL_NO_UPCAST | TFCL_OPAQUE,
                               .identity = tfcl_format(&impl->arena, "%s", r->args->identity)};
  impl->trace = r->args->trace;
  int priority = 1;
  for (const tfcl_implemented_op *other = tfcl_implemented_ops(); other; other = other->next)
    priority++;
  tfcl_add_implemented_op(&impl->op);
  return tfcl_register_op(scratch, &impl->op.def, impl->op.tf_op, priority);
}

int tfcl_python_implement(const tfcl_implement_args *args, tfcl_callback *callback) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  request r = {args, calloc(1, sizeof(implementation))};
  if (!r.impl) return tfcl_report(tfcl_out_of_memory(), callback);
  pthread_mutex_lock(&lock);
  tfcl_status status = tfcl_with_arena(register_implementation, &r);
  if (tfcl_implemented_ops() != &r.impl->op) tfcl_arena_release(&r.impl->arena), free(r.impl);
  pthread_mutex_unlock(&lock);
  return tfcl_report(status, callback);
}
