// builder.c: adds nodes, parameters and constants, and keeps the first error.
#include "ir/builder.h"

#include <string.h>

#include "ir/interpret.h"
#include "ir/scalar.h"

static const tfcl_node dummy = {.op = TFCL_CONST, .dtype = TFCL_F32};

tfcl_builder tfcl_new_builder(tfcl_arena *arena) {
  return (tfcl_builder){.arena = arena, .cse = {.arena = arena}};
}

tfcl_status tfcl_builder_status(const tfcl_builder *b) {
  return b->error ? tfcl_error(b->code, "%s", b->error) : TFCL_OK;
}

TFCL_PRINTF(3, 0)
static void record_error(tfcl_builder *b, tfcl_code code, const char *format, va_list args) {
  if (b->error) return;
  tfcl_strbuf message = {.arena = b->arena};
  tfcl_vappendf(&message, format, args);
  b->code = code;
  b->error = tfcl_string(&message);
}

tfcl_value tfcl_fail(tfcl_builder *b, tfcl_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  record_error(b, code, format, args);
  va_end(args);
  return &dummy;
}

bool tfcl_record_status(tfcl_builder *b, tfcl_status status) {
  if (status) tfcl_fail(b, status->code, "%s", status->message);
  tfcl_status_free(status);
  return !b->error;
}

bool tfcl_require(tfcl_builder *b, bool condition, const char *format, ...) {
  va_list args;
  va_start(args, format);
  if (!condition) record_error(b, TFCL_INVALID_ARGUMENT, format, args);
  va_end(args);
  return !b->error;
}

// Evaluates `x` if it and its operands are small and the operands are constants. Otherwise null.
static tfcl_value fold_constants(tfcl_builder *b, tfcl_value x) {
  const void *operands[3] = {0};
  if (!tfcl_operands(x) || !tfcl_is_interpretable(x->op) || tfcl_size(x) > TFCL_SMALL) return NULL;
  for (int k = 0; k < 3 && x->in[k]; k++)
    if (x->in[k]->op != TFCL_CONST || tfcl_size(x->in[k]) > TFCL_SMALL) return NULL;
  for (int k = 0; k < tfcl_operands(x); k++)
    operands[k] = tfcl_interpret_node(b->arena, x->in[k], NULL);
  return tfcl_constant(b, x->dtype, x->shape, tfcl_interpret_node(b->arena, x, operands));
}

// Returns the id of an equal node, or the next free id.
static int deduplicate(tfcl_builder *b, tfcl_node *node) {
  for (int64_t d = node->shape.rank; d < TFCL_MAX_RANK; d++) node->shape.dims[d] = 0;
  struct {
    tfcl_node node;
    tfcl_fingerprint contents;
  } key = {.node = *node};
  key.node.id = 0;
  if (node->op == TFCL_CONST && node->constant.data) {
    key.contents = tfcl_fingerprint_of(node->constant.data, tfcl_bytes_of(node));
    key.node.constant.data = NULL;
  }
  return tfcl_map_add(&b->cse, &key, sizeof key, b->graph.nodes.count);
}

static void add_outputs(tfcl_builder *b, tfcl_value kernel) {
  const tfcl_custom *source = kernel->custom.source;
  for (int k = 0; k < tfcl_outputs_of(source)->count; k++) {
    tfcl_node output = tfcl_make_node(TFCL_OUTPUT, tfcl_outputs_of(source)->at[k].dtype,
                                      tfcl_custom_buffer_shape(source, k), kernel, NULL);
    output.custom.source = source, output.custom.output = k;
    tfcl_add_node(b, output);
  }
}

// A loop counts as varying with the one around it, so that it never runs where it would not have.
static uint64_t loops_of(tfcl_value x) {
  uint64_t loops = 0, own = tfcl_is_control(x->op) ? UINT64_C(1) << x->control.depth : 0;
  for (int k = 0; k < tfcl_operands(x); k++) loops |= x->in[k] ? x->in[k]->loops : 0;
  if (x->op == TFCL_WHILE) return (loops & (own - 1)) | own >> 1;
  return tfcl_operands(x) ? loops : own;
}

tfcl_value tfcl_append_node(tfcl_arena *arena, tfcl_graph *graph, tfcl_node node,
                            const char *origin) {
  node.id = graph->nodes.count;
  TFCL_PUSH(arena, graph->nodes, tfcl_arena_copy(arena, &node, sizeof node));
  TFCL_PUSH(arena, graph->origins, origin);
  return graph->nodes.at[node.id];
}

tfcl_value tfcl_add_node(tfcl_builder *b, tfcl_node node) {
  if (b->error || !tfcl_record_status(b, tfcl_verify_node(b->arena, &node))) return &dummy;
  tfcl_value folded = fold_constants(b, &node);
  if (folded) return folded;
  node.loops = loops_of(&node);
  node.id = deduplicate(b, &node);
  if (node.id == b->graph.nodes.count) {
    if (node.op == TFCL_CONST && node.constant.data)
      node.constant.data = tfcl_arena_copy(b->arena, node.constant.data, tfcl_bytes_of(&node));
    tfcl_append_node(b->arena, &b->graph, node, b->origin);
    if (node.op == TFCL_KERNEL) add_outputs(b, b->graph.nodes.at[node.id]);
  }
  return b->error ? &dummy : b->graph.nodes.at[node.id];
}

tfcl_value tfcl_add_param(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, bool on_host) {
  tfcl_node node = tfcl_make_node(TFCL_PARAM, dtype, shape, NULL, NULL);
  node.param = b->graph.params.count;
  tfcl_value x = tfcl_add_node(b, node);
  TFCL_PUSH(b->arena, b->graph.params, (tfcl_param){x, on_host});
  TFCL_PUSH(b->arena, b->known_params, NULL);
  return x;
}

void tfcl_add_result(tfcl_builder *b, tfcl_value x, tfcl_destination to, int param) {
  TFCL_PUSH(b->arena, b->graph.results, (tfcl_result){x, to, param});
}

tfcl_value tfcl_constant(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, const void *data) {
  int64_t bytes = tfcl_bytes(dtype, &shape), size = tfcl_dtype_size(dtype);
  if (bytes <= 0) return tfcl_splat(b, dtype, shape, (tfcl_scalar){0});
  if (memcmp(data, (const char *)data + size, bytes - size) == 0)
    return tfcl_splat(b, dtype, shape, tfcl_load_scalar(dtype, data, 0));
  tfcl_node node = tfcl_make_node(TFCL_CONST, dtype, shape, NULL, NULL);
  node.constant.data = data;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_splat(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, tfcl_scalar value) {
  tfcl_node node = tfcl_make_node(TFCL_CONST, dtype, shape, NULL, NULL);
  node.constant.splat = value;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_undefined(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape) {
  tfcl_node node = tfcl_make_node(TFCL_CONST, dtype, shape, NULL, NULL);
  node.constant.undefined = true;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_integer(tfcl_builder *b, tfcl_dtype dtype, int64_t value) {
  tfcl_scalar exact = {.i = value};
  return tfcl_splat(b, dtype, TFCL_SCALAR,
                    tfcl_apply_scalar(TFCL_CONVERT, TFCL_I64, dtype, &exact));
}

tfcl_value tfcl_number(tfcl_builder *b, tfcl_value like, double value) {
  return tfcl_splat(b, like->dtype, TFCL_SCALAR, tfcl_scalar_of(like->dtype, value));
}
