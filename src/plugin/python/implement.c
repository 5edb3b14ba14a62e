// implement.c: tfcl.implement(), which makes a Python function an op's formula. For each new
// signature Python traces the function, and the traced graph is inlined in place of the op.
#include <stdlib.h>

#include "plugin/grappler/graph.h"
#include "plugin/lowering/lowering.h"
#include "plugin/python/python.h"

// A graph with _Arg nodes and then, in order, _Retval nodes; or an error.
typedef struct {
  tfcl_status status;
  tfcl_tf_graph graph;
} trace_result;

// Traces an implementation for a serialized NodeDef, and calls tfcl_python_trace_done().
typedef void trace_fn(trace_result *result, const void *node, size_t length,
                      const tfcl_tensor_info *inputs, int count);

typedef struct {
  const char *tf_op;  // A serialized OpDef.
  size_t length;
  uint32_t types, const_args;
  const char *identity;
  trace_fn *trace;
} implement_args;

typedef struct {
  tfcl_implemented_op op;  // First, so that a pointer to it can be cast to this struct.
  trace_fn *trace;
  tfcl_arena arena;
} implementation;

static tfcl_wire wire_of(tfcl_edge edge) {
  if (!tfcl_op_is(edge.src, "_Arg")) return (tfcl_wire){edge.src->index, edge.output};
  return (tfcl_wire){-1, (int)tfcl_node_attr(edge.src->node_def, "index")->i};
}

// Imports the nodes that the results depend on. Control edges, and so assertions, are dropped.
static tfcl_status import_graph(const tfcl_importer *im, const tfcl_tf_nodes *nodes) {
  for (int i = nodes->count - 1; i >= 0; i--) {
    tfcl_tf_node *n = nodes->at[i];
    n->needed |= tfcl_op_is(n, "_Retval");
    while (n->inputs.count && n->inputs.at[n->inputs.count - 1].output == TFCL_CONTROL_SLOT)
      n->inputs.count--;
    for (int k = 0; k < n->inputs.count; k++) n->inputs.at[k].src->needed |= n->needed;
  }
  for (int i = 0; i < nodes->count; i++) {
    tfcl_tf_node *n = nodes->at[i];
    if (!n->needed || tfcl_op_is(n, "_Arg")) continue;
    tfcl_step step = {0};
    for (int k = 0; k < n->inputs.count; k++)
      TFCL_PUSH(im->arena, step.inputs, wire_of(n->inputs.at[k]));
    n->index = im->computation->steps.count;
    TFCL_RETURN_IF_ERROR(tfcl_op_is(n, "_Retval") && step.inputs.count
                             ? tfcl_import_output(im, (tfcl_output){step.inputs.at[0]})
                             : tfcl_import_node(im, n->node_def, step));
  }
  return TFCL_OK;
}

static tfcl_value lower(tfcl_builder *b, const tfcl_args *args) {
  const tfcl_user_formula *self = tfcl_user_formula_of(args);
  tfcl_tensor_info *inputs = TFCL_NEW(b->arena, tfcl_tensor_info, args->inputs);
  for (int k = 0; k < args->inputs; k++)
    inputs[k] =
        (tfcl_tensor_info){(tfcl_dtype)tfcl_tf_type(args->in[k]->dtype), args->in[k]->shape};
  ProtobufCBinaryData node = tfcl_serialize(b->arena, &self->node->base);
  trace_result result = {.graph = {b->arena}};
  ((const implementation *)self->impl)->trace(&result, node.data, node.len, inputs, args->inputs);
  if (!tfcl_record_status(b, result.status) || !result.graph.graph_def)
    return tfcl_fail(b, TFCL_CANCELLED, "its implementation was interrupted");

  tfcl_computation *c = TFCL_NEW(b->arena, tfcl_computation, 1);
  while (c->inputs.count < args->inputs) TFCL_PUSH(b->arena, c->inputs, TFCL_DEVICE_INPUT);
  tfcl_rng_states states = {0};
  tfcl_importer im = {b->arena, c, &states};
  if (tfcl_record_status(b, import_graph(&im, &result.graph.nodes)) &&
      tfcl_require(b, !states.count,
                   "its implementation draws random numbers; use the stateless ops") &&
      tfcl_require(b, c->outputs.count == args->outputs,
                   "its implementation gives %d of %d outputs", c->outputs.count, args->outputs))
    tfcl_inline(b, c, args->in, args->out);
  return args->out[0];
}

static tfcl_status parse_result(tfcl_arena *scratch, tfcl_tf_graph *graph, TF_Buffer bytes) {
  (void)scratch;
  return tfcl_parse_graph(graph, &bytes);
}

// Takes a serialized GraphDef, or an error message. No allocation may unwind through Python.
TFCL_EXPORT void tfcl_python_trace_done(trace_result *result, bool failed, const char *bytes,
                                        size_t length) {
  result->status = failed
                       ? tfcl_error(TFCL_INVALID_ARGUMENT, "its implementation failed: %s", bytes)
                       : TFCL_WITH_ARENA(parse_result, &result->graph, (TF_Buffer){bytes, length});
}

static tfcl_status register_implementation(tfcl_arena *scratch, const implement_args *args,
                                           implementation *impl) {
  impl->op.tf_op = TFCL_PARSE(&impl->arena, op_def, args->tf_op, args->length);
  if (!impl->op.tf_op) return tfcl_error(TFCL_INTERNAL, "an op's definition cannot be read");
  impl->op.def = (tfcl_op_def){impl->op.tf_op->name,
                               lower,
                               args->types,
                               .const_args = args->const_args,
                               .flags = TFCL_NO_UPCAST | TFCL_OPAQUE,
                               .identity = tfcl_format(&impl->arena, "%s", args->identity)};
  impl->trace = args->trace;
  static int priority = 0;  // The newest kernel wins.
  tfcl_add_implemented_op(&impl->op);
  return tfcl_register_op(scratch, &impl->op.def, impl->op.tf_op, ++priority);
}

TFCL_EXPORT int tfcl_python_implement(const implement_args *args, tfcl_callback *callback) {
  static tfcl_mutex lock;
  implementation *impl = calloc(1, sizeof *impl);
  if (!impl) return tfcl_report(tfcl_out_of_memory(), callback);
  tfcl_lock(&lock);
  tfcl_status status = TFCL_WITH_ARENA(register_implementation, args, impl);
  if (tfcl_implemented_ops() != &impl->op) tfcl_arena_release(&impl->arena), free(impl);
  tfcl_unlock(&lock);
  return tfcl_report(status, callback);
}

// Gives the built-in ops their own formulas back, so that tests can share a process.
TFCL_EXPORT void tfcl_python_forget_implementations(void) { tfcl_forget_implemented_ops(); }
