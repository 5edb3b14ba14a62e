// implement.c: an op's formula may be a Python function. For each new signature, Python traces
// it and answers with a cluster, whose steps are lowered in the op's place.
#include <stdlib.h>

#include "plugin/lowering/lowering.h"
#include "plugin/python/python.h"

typedef struct {
  tfcl_added_op op;  // First, so that a pointer to it leads here.
  tfcl_tracer *trace;
  tfcl_arena arena;
} implementation;

static tfcl_value lower(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_extension *self = tfcl_extension_of(args);
  tfcl_tensor_info *inputs = TFCL_NEW(b->arena, tfcl_tensor_info, args->inputs);
  for (int k = 0; k < args->inputs; k++)
    inputs[k] =
        (tfcl_tensor_info){(tfcl_dtype)tfcl_tf_type(args->in[k]->dtype), args->in[k]->shape};
  uint8_t *node = TFCL_NEW(b->arena, uint8_t, tf__node__get_packed_size(self->node));
  tfcl_answer answer = {b};
  ((const implementation *)self->source)
      ->trace(&answer, node, tf__node__pack(self->node, node), inputs, args->inputs);
  if (!answer.cluster) return tfcl_fail(b, TFCL_CANCELLED, "its implementation was interrupted");

  tfcl_computation *c = TFCL_NEW(b->arena, tfcl_computation, 1);
  tfcl_states states = {0};
  if (tfcl_record_status(
          b, tfcl_read_cluster(&(tfcl_step_reader){b->arena, c, &states}, answer.cluster)) &&
      tfcl_require(b, !states.count,
                   "its implementation draws random numbers; use the stateless ops") &&
      tfcl_require(b, c->outputs.count == args->outputs,
                   "its implementation gives %d of %d outputs", c->outputs.count, args->outputs))
    tfcl_inline(b, c, args->in, args->out);
  return args->out[0];
}

typedef struct {
  tfcl_answer *answer;
  bool failed;
  const char *bytes;
  size_t length;
} reply;

static tfcl_status take_reply(tfcl_arena *scratch, void *context) {
  (void)scratch;
  const reply *r = context;
  tfcl_builder *b = r->answer->b;
  if (r->failed)
    tfcl_fail(b, TFCL_INVALID_ARGUMENT, "its implementation failed: %s", r->bytes);
  else
    r->answer->cluster = tfcl_parse(b->arena, &tf__node__descriptor, r->bytes, r->length);
  return TFCL_OK;
}

// The guard keeps a failed allocation from unwinding through Python.
void tfcl_python_answer(tfcl_answer *answer, bool failed, const char *bytes, size_t length) {
  tfcl_status_free(tfcl_with_arena(take_reply, &(reply){answer, failed, bytes, length}));
}

typedef struct {
  const tfcl_implementing *given;
  implementation *made;
} request;

static tfcl_status add(tfcl_arena *scratch, void *context) {
  const request *r = context;
  implementation *i = r->made;
  i->op.schema = tfcl_parse(&i->arena, &tf__op__descriptor, r->given->schema, r->given->length);
  if (!i->op.schema) return tfcl_error(TFCL_INTERNAL, "an op's definition cannot be read");
  i->op.def = (tfcl_op_def){i->op.schema->name,
                            lower,
                            r->given->types,
                            .const_args = r->given->const_args,
                            .flags = TFCL_NO_UPCAST | TFCL_OPAQUE,
                            .identity = tfcl_format(&i->arena, "%s", r->given->identity)};
  i->trace = r->given->trace;
  int priority = 1;
  for (const tfcl_added_op *other = tfcl_newest_added_op(); other; other = other->older) priority++;
  tfcl_add_op(&i->op);
  return tfcl_register_op(scratch, &i->op.def, i->op.schema, priority);
}

int tfcl_python_implement(const tfcl_implementing *given, tfcl_callback *receive) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  request r = {given, calloc(1, sizeof(implementation))};
  if (!r.made) return tfcl_report(tfcl_out_of_memory(), receive);
  pthread_mutex_lock(&lock);
  tfcl_status status = tfcl_with_arena(add, &r);
  if (tfcl_newest_added_op() != &r.made->op) tfcl_arena_release(&r.made->arena), free(r.made);
  pthread_mutex_unlock(&lock);
  return tfcl_report(status, receive);
}
