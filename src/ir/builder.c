// builder.c: adding nodes, and the constructors for constants, arithmetic and folds.
#include "ir/builder.h"

#include <string.h>

#include "ir/interpret.h"
#include "ir/scalar.h"

static const tfcl_node harmless = {.op = TFCL_CONST, .dtype = TFCL_F32};

tfcl_builder tfcl_new_builder(tfcl_arena *arena) {
  return (tfcl_builder){.arena = arena, .known = {.arena = arena}};
}

tfcl_status tfcl_builder_status(const tfcl_builder *b) {
  return b->error ? tfcl_error(b->code, "%s", b->error) : TFCL_OK;
}

TFCL_PRINTF(3, 0)
static void record_error(tfcl_builder *b, tfcl_code code, const char *format, va_list args) {
  if (b->error) return;
  tfcl_text message = {.arena = b->arena};
  tfcl_vprint(&message, format, args);
  b->code = code;
  b->error = tfcl_string(&message);
}

tfcl_value tfcl_fail(tfcl_builder *b, tfcl_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  record_error(b, code, format, args);
  va_end(args);
  return &harmless;
}

bool tfcl_adopt(tfcl_builder *b, tfcl_status status) {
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

// The constant that `x` comes to if it is small and has only small constants as operands.
static tfcl_value fold_constants(tfcl_builder *b, tfcl_value x) {
  const void *operands[3] = {0};
  if (!tfcl_operands(x) || tfcl_is_custom(x->op) || tfcl_size(x) > TFCL_SMALL) return NULL;
  for (int k = 0; k < 3 && x->in[k]; k++)
    if (x->in[k]->op != TFCL_CONST || tfcl_size(x->in[k]) > TFCL_SMALL) return NULL;
  for (int k = 0; k < tfcl_operands(x); k++)
    operands[k] = tfcl_interpret_node(b->arena, x->in[k], NULL);
  return tfcl_constant(b, x->dtype, x->shape, tfcl_interpret_node(b->arena, x, operands));
}

static int find_or_number(tfcl_builder *b, tfcl_node *node) {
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
  return tfcl_map_add(&b->known, &key, sizeof key, b->graph.nodes.count);
}

static void add_outputs(tfcl_builder *b, tfcl_value kernel) {
  const tfcl_custom *source = kernel->custom.source;
  for (int k = 0; k < tfcl_outputs_of(source)->count; k++) {
    tfcl_node output = {
        TFCL_OUTPUT, tfcl_outputs_of(source)->at[k].dtype, tfcl_buffer_shape(source, k), {kernel}};
    output.custom.source = source, output.custom.output = k;
    tfcl_add_node(b, output);
  }
}

tfcl_value tfcl_add_node(tfcl_builder *b, tfcl_node node) {
  if (b->error || !tfcl_adopt(b, tfcl_verify_node(b->arena, &node))) return &harmless;
  tfcl_value folded = fold_constants(b, &node);
  if (folded) return folded;
  node.id = find_or_number(b, &node);
  if (node.id == b->graph.nodes.count) {
    if (node.op == TFCL_CONST && node.constant.data)
      node.constant.data = tfcl_arena_copy(b->arena, node.constant.data, tfcl_bytes_of(&node));
    TFCL_PUSH(b->arena, b->graph.nodes, tfcl_arena_copy(b->arena, &node, sizeof node));
    TFCL_PUSH(b->arena, b->graph.origins, b->origin);
    if (node.op == TFCL_KERNEL) add_outputs(b, b->graph.nodes.at[node.id]);
  }
  return b->error ? &harmless : b->graph.nodes.at[node.id];
}

// Attributes are set by assignment, since naming one in an initializer may leave the rest of the
// union unset.
static tfcl_node define(tfcl_opcode op, tfcl_dtype dtype, tfcl_shape shape, tfcl_value first,
                        tfcl_value second) {
  return (tfcl_node){.op = op, .dtype = dtype, .shape = shape, .in = {first, second}};
}

tfcl_value tfcl_add_param(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, bool on_host) {
  tfcl_node node = define(TFCL_PARAM, dtype, shape, NULL, NULL);
  node.param = b->graph.params.count;
  tfcl_value x = tfcl_add_node(b, node);
  TFCL_PUSH(b->arena, b->graph.params, (tfcl_param){x, on_host});
  TFCL_PUSH(b->arena, b->settled, NULL);
  return x;
}

void tfcl_add_result(tfcl_builder *b, tfcl_value x, tfcl_destination to, int param) {
  TFCL_PUSH(b->arena, b->graph.results, (tfcl_result){x, to, param});
}

const void *tfcl_assume(tfcl_builder *b, tfcl_value x) {
  const void *data = tfcl_interpret(b->arena, x, b->settled.at);
  if (!data || x->op == TFCL_CONST || !tfcl_size(x)) return data;
  tfcl_value equal = tfcl_eq(b, x, tfcl_constant(b, x->dtype, x->shape, data));
  tfcl_value holds = tfcl_reduce(b, TFCL_AND, equal, (1U << x->shape.rank) - 1);
  b->graph.assumption = b->graph.assumption ? tfcl_and(b, b->graph.assumption, holds) : holds;
  return data;
}

tfcl_value tfcl_constant(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, const void *data) {
  int64_t bytes = tfcl_bytes(dtype, &shape), size = tfcl_dtype_size(dtype);
  if (bytes <= 0) return tfcl_splat(b, dtype, shape, (tfcl_scalar){0});
  if (memcmp(data, (const char *)data + size, bytes - size) == 0)
    return tfcl_splat(b, dtype, shape, tfcl_load_scalar(dtype, data, 0));
  tfcl_node node = define(TFCL_CONST, dtype, shape, NULL, NULL);
  node.constant.data = data;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_splat(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, tfcl_scalar value) {
  tfcl_node node = define(TFCL_CONST, dtype, shape, NULL, NULL);
  node.constant.splat = value;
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

tfcl_value tfcl_iota(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape, int64_t axis) {
  tfcl_node node = define(TFCL_IOTA, TFCL_I32, shape, NULL, NULL);
  node.axis = axis;
  return tfcl_convert(b, tfcl_add_node(b, node), dtype);
}

static tfcl_value elementwise(tfcl_builder *b, tfcl_node node) {
  int count = tfcl_operands(&node);
  for (int k = 0; k < count; k++) {
    tfcl_shape so_far = node.shape;
    if (!tfcl_broadcast_shape(&so_far, &node.in[k]->shape, &node.shape))
      return tfcl_fail(b, TFCL_INVALID_ARGUMENT, "Incompatible shapes: %s vs. %s",
                       tfcl_shape_text(b->arena, &so_far),
                       tfcl_shape_text(b->arena, &node.in[k]->shape));
  }
  for (int k = 0; k < count; k++) node.in[k] = tfcl_broadcast(b, node.in[k], node.shape);
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_unary(tfcl_builder *b, tfcl_opcode op, tfcl_value x) {
  return tfcl_add_node(b, define(op, x->dtype, x->shape, x, NULL));
}

tfcl_value tfcl_binary(tfcl_builder *b, tfcl_opcode op, tfcl_value x, tfcl_value y) {
  return elementwise(b, define(op, tfcl_is_comparison(op) ? TFCL_BOOL : x->dtype, x->shape, x, y));
}

tfcl_value tfcl_select(tfcl_builder *b, tfcl_value condition, tfcl_value yes, tfcl_value no) {
  tfcl_node node = define(TFCL_SELECT, yes->dtype, yes->shape, condition, yes);
  node.in[2] = no;
  return elementwise(b, node);
}

tfcl_value tfcl_convert(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype) {
  return x->dtype == dtype ? x : tfcl_add_node(b, define(TFCL_CONVERT, dtype, x->shape, x, NULL));
}

tfcl_value tfcl_bitcast(tfcl_builder *b, tfcl_value x, tfcl_dtype dtype) {
  return x->dtype == dtype ? x : tfcl_add_node(b, define(TFCL_BITCAST, dtype, x->shape, x, NULL));
}

tfcl_value tfcl_reduce(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, uint32_t axes) {
  if (!axes) return x;
  tfcl_node node = define(TFCL_REDUCE, x->dtype, TFCL_SCALAR, x, NULL);
  for (int d = 0; d < x->shape.rank; d++)
    if (!tfcl_has_bit(axes, d)) tfcl_shape_add(&node.shape, x->shape.dims[d]);
  node.fold = (tfcl_fold_attrs){.combiner = combiner, .axes = axes};
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_reduce_keep(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, uint32_t axes) {
  tfcl_shape kept = x->shape;
  for (int d = 0; d < kept.rank; d++)
    if (tfcl_has_bit(axes, d)) kept.dims[d] = 1;
  return tfcl_reshape(b, tfcl_reduce(b, combiner, x, axes), kept);
}

tfcl_value tfcl_dot(tfcl_builder *b, tfcl_value lhs, tfcl_value rhs, int batch, int depth) {
  tfcl_node node = define(TFCL_DOT, lhs->dtype, TFCL_SCALAR, lhs, rhs);
  tfcl_shape_extend(&node.shape, &lhs->shape, 0, lhs->shape.rank - depth);
  tfcl_shape_extend(&node.shape, &rhs->shape, batch + depth, rhs->shape.rank);
  node.fold = (tfcl_fold_attrs){.combiner = TFCL_ADD, .batch = batch, .depth = depth};
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_scan(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, int64_t axis) {
  const tfcl_shape *shape = &x->shape;
  tfcl_shape lines = TFCL_SHAPE(tfcl_extent(shape, 0, axis), shape->dims[axis],
                                tfcl_extent(shape, axis + 1, shape->rank));
  tfcl_node node = define(TFCL_SCAN, x->dtype, lines, tfcl_reshape(b, x, lines), NULL);
  node.fold.combiner = combiner;
  return tfcl_reshape(b, tfcl_add_node(b, node), *shape);
}

tfcl_value tfcl_scatter(tfcl_builder *b, tfcl_opcode combiner, tfcl_value x, tfcl_value indices,
                        tfcl_value updates) {
  tfcl_node node = define(TFCL_SCATTER, x->dtype, x->shape, x, tfcl_convert(b, indices, TFCL_I64));
  node.in[2] = updates;
  node.fold.combiner = combiner;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_conditional(tfcl_builder *b, tfcl_value condition, tfcl_value replacement,
                            tfcl_value x) {
  tfcl_node node = define(TFCL_CONDITIONAL, x->dtype, x->shape, x, replacement);
  node.in[2] = condition;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_gather(tfcl_builder *b, tfcl_value x, tfcl_value indices, int64_t axis) {
  tfcl_node node = define(TFCL_GATHER, x->dtype, indices->shape, x, indices);
  node.axis = axis;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_random(tfcl_builder *b, tfcl_value key, tfcl_value counter, tfcl_shape shape,
                       int64_t spacing) {
  tfcl_node node = define(TFCL_RANDOM, TFCL_U32, shape, key, counter);
  node.spacing = spacing;
  return tfcl_add_node(b, node);
}

// A run never keeps more than `count` entries, so finding a few costs little more than one pass.
tfcl_value tfcl_sort_order(tfcl_builder *b, tfcl_value keys, int64_t count) {
  tfcl_shape runs = TFCL_SHAPE(keys->shape.dims[0], keys->shape.dims[1], 1);
  tfcl_value order = tfcl_iota(b, TFCL_I32, runs, 1);
  while (runs.dims[1] > 1) {
    runs.dims[1] = (runs.dims[1] + 1) / 2;
    runs.dims[2] = tfcl_least(2 * runs.dims[2], count);
    order = tfcl_add_node(b, define(TFCL_MERGE, TFCL_I32, runs, order, keys));
  }
  if (!count) order = tfcl_splat(b, TFCL_I32, TFCL_SHAPE(0), (tfcl_scalar){0});
  return tfcl_reshape(b, order, TFCL_SHAPE(runs.dims[0], count));
}
