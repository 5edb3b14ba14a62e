// block.c: lowers the programs of a TfclCustom node: TensorFlow's ops on tiles, and the few of
// tfcl's own that docs/formats.md lists. They may come from any model, so all is validated.
#include <inttypes.h>
#include <stdlib.h>

#include "ir/block.h"
#include "ir/interpret.h"
#include "ir/shape.h"
#include "ops/lib/formula.h"
#include "plugin/lowering/lowering.h"

enum { MAX_LIST = 256 };

typedef struct {
  tfcl_loop loop;
  int first_node;
} open_loop;

typedef struct {
  tfcl_builder *b;  // Of the body.
  tfcl_custom *custom;
  int outputs;
  TFCL_LIST(tfcl_values) results;  // Per node so far.
  TFCL_LIST(open_loop) loops;
  tfcl_shape extents, steps;  // A step of 0 is for an axis of scalar indices.
  bool has_grid;
} program;

static bool is_int_scalar(tfcl_value x) { return x->dtype == TFCL_I32 && !x->shape.rank; }

static int64_t int_attr(const Tf__NodeDef *node, const char *name) {
  const Tf__AttrValue *value = tfcl_node_attr(node, name);
  return value ? value->i : -1;
}

static bool check(const program *p, bool valid) {
  return tfcl_require(p->b, valid, "its program is malformed") && valid;
}

static tfcl_value input_of(const program *p, const Tf__NodeDef *node) {
  int64_t index = int_attr(node, "input");
  return check(p, index >= 0 && index < p->b->graph.params.count)
             ? p->b->graph.params.at[index].value
             : NULL;
}

static tfcl_value nth_tile(tfcl_builder *b, tfcl_value start, tfcl_value number, int64_t step) {
  start = tfcl_add(b, start, tfcl_mul(b, number, tfcl_integer(b, TFCL_I32, step)));
  return tfcl_index_tile(b, start, step);
}

static void lower_size(program *p, const Tf__NodeDef *node, tfcl_values in, tfcl_values *out) {
  tfcl_value x = input_of(p, node);
  int64_t axis = int_attr(node, "axis");
  if (x && check(p, !in.count && axis >= 0 && axis < x->shape.rank))
    TFCL_PUSH(p->b->arena, *out, tfcl_run_time_size(p->b, x->shape.dims[axis]));
}

static void lower_load(program *p, const Tf__NodeDef *node, tfcl_values in, tfcl_values *out) {
  tfcl_value x = input_of(p, node);
  if (x && tfcl_require(p->b, in.count == x->shape.rank, "an input has %d axes, and needs %d",
                        (int)x->shape.rank, in.count))
    TFCL_PUSH(p->b->arena, *out, tfcl_load_tile(p->b, x, in.at));
}

static void lower_grid(program *p, const Tf__NodeDef *node, tfcl_values in, tfcl_values *out) {
  tfcl_builder *b = p->b;
  const Tf__ListValue *steps = tfcl_list_attr(node, "steps");
  check(p, !p->has_grid && in.count && in.count < TFCL_MAX_RANK && (int)steps->n_i == in.count);
  p->has_grid = true;
  for (int d = 0; d < in.count && !b->error; d++) {
    if (!check(p, is_int_scalar(in.at[d]) && steps->i[d] >= 0 && steps->i[d] <= TFCL_MAX_TILE))
      return;
    const int32_t *extent = tfcl_interpret(b->arena, in.at[d], NULL);
    tfcl_require(b, extent, "the grid may depend on the inputs' sizes, but not on their elements");
    if (!extent || b->error) return;
    tfcl_shape_add(&p->extents, tfcl_max_i64(*extent, 0)), tfcl_shape_add(&p->steps, steps->i[d]);
    tfcl_value id = tfcl_program_id(b, d), zero = tfcl_integer(b, TFCL_I32, 0);
    TFCL_PUSH(b->arena, *out, steps->i[d] ? nth_tile(b, zero, id, steps->i[d]) : id);
  }
}

static void begin_loop(program *p, const Tf__NodeDef *node, tfcl_values in, tfcl_values *out) {
  tfcl_builder *b = p->b;
  int64_t step = int_attr(node, "step");
  if (!check(p, in.count >= 2 && is_int_scalar(in.at[0]) && is_int_scalar(in.at[1]) && step > 0 &&
                    step <= TFCL_MAX_TILE))
    return;
  tfcl_value counter, count = tfcl_count_tiles(b, tfcl_sub(b, in.at[1], in.at[0]), step);
  open_loop l = {tfcl_begin_tile_loop(b, count, &counter), p->results.count};
  TFCL_PUSH(b->arena, *out, nth_tile(b, in.at[0], counter, step));
  for (int k = 2; k < in.count; k++) {
    tfcl_carry(b, &l.loop, in.at[k]);
    TFCL_PUSH(b->arena, *out, l.loop.carried.at[k - 1].current);
  }
  TFCL_PUSH(b->arena, p->loops, l);
}

static void end_loop(program *p, const Tf__NodeDef *node, tfcl_values in, tfcl_values *out) {
  (void)node;
  if (!check(p, p->loops.count)) return;
  open_loop *l = &p->loops.at[--p->loops.count];
  if (!check(p, l->loop.carried.count == 1 + in.count)) return;
  for (int k = 0; k < in.count; k++) l->loop.carried.at[1 + k].next = in.at[k];
  tfcl_end_tile_loop(p->b, &l->loop);
  for (int k = 0; k < in.count; k++) TFCL_PUSH(p->b->arena, *out, l->loop.carried.at[1 + k].final);
  for (int n = l->first_node; n < p->results.count; n++)
    for (int k = 0; k < p->results.at[n].count; k++)
      if (p->results.at[n].at[k] && p->results.at[n].at[k]->loops >> l->loop.depth)
        p->results.at[n].at[k] = NULL;
}

static void add_results(program *p, const Tf__NodeDef *node, tfcl_values in, tfcl_values *out) {
  (void)node, (void)out;
  if (!check(p, p->has_grid && !p->loops.count && in.count == p->outputs)) return;
  for (int k = 0; k < in.count; k++) {
    tfcl_shape shape = in.at[k]->shape;
    for (int d = 0; d < p->steps.rank && d <= shape.rank; d++)
      if (!p->steps.dims[d]) shape = tfcl_with_axis(&shape, d, 1);
    tfcl_add_result(p->b, tfcl_reshape(p->b, in.at[k], shape), TFCL_TO_DEVICE, 0);
  }
  for (int d = 0; d < p->steps.rank; d++) p->steps.dims[d] += !p->steps.dims[d];
  if (!p->b->error) tfcl_add_program(p->custom, p->b, &p->extents, &p->steps);
}

// What TensorFlow checks of a node that it runs itself, as far as formulas rely on it.
static bool has_valid_attributes(const Tf__NodeDef *node, const Tf__OpDef *tf_op) {
  for (size_t i = 0; i < tf_op->n_input_arg + tf_op->n_output_arg; i++) {
    const Tf__ArgDef *arg =
        i < tf_op->n_input_arg ? tf_op->input_arg[i] : tf_op->output_arg[i - tf_op->n_input_arg];
    int64_t count = arg->number_attr ? int_attr(node, arg->number_attr)
                    : arg->type_list_attr
                        ? (int64_t)tfcl_list_attr(node, arg->type_list_attr)->n_type
                        : 1;
    if (count < 1 || count > MAX_LIST) return false;
  }
  for (size_t i = 0; i < tf_op->n_attr; i++) {
    const Tf__AttrValue *value = tfcl_node_attr(node, tf_op->attr[i]->name);
    const char *type = tf_op->attr[i]->type;
    tfcl_dtype dtype;
    if (!value || !value->tensor == tfcl_equal(type, "tensor") ||
        (tfcl_equal(type, "type") && !value->has_type) ||
        (value->tensor &&
         !(tfcl_dtype_from(value->tensor->dtype, &dtype) && tfcl_is_small_or_splat(value->tensor))))
      return false;
  }
  return true;
}

static void lower_op(program *p, const Tf__NodeDef *node, tfcl_values in, tfcl_values *out) {
  tfcl_builder *b = p->b;
  const tfcl_op_def *def = tfcl_find_op(node->op);
  const Tf__OpDef *tf_op = tfcl_find_tf_op(node->op);
  bool is_pure = def && tf_op && tfcl_is_pure(def, tf_op);
  tfcl_require(b, is_pure, "tiles have no op %s; do that outside the kernel", node->op);
  if (!is_pure || !check(p, has_valid_attributes(node, tf_op))) return;
  tfcl_resolved_op resolved = tfcl_resolve_with(b->arena, node, def);
  tfcl_require(b, resolved.def, "the device lacks %s in these types", node->op);
  if (!check(p, resolved.inputs.count == in.count)) return;
  tfcl_computation c = {0};
  tfcl_step step = {0};
  for (int k = 0; k < in.count; k++) {
    check(p, resolved.inputs.at[k].type == (int)tfcl_tf_type(in.at[k]->dtype));
    TFCL_PUSH(b->arena, c.inputs, TFCL_DEVICE_INPUT);
    TFCL_PUSH(b->arena, step.inputs, (tfcl_wire){-1, k});
  }
  if (b->error) return;
  tfcl_import_step(&(tfcl_importer){b->arena, &c}, node, &resolved, step);
  c.steps.at[0].name = def->name;
  for (int k = 0; k < resolved.outputs.count; k++) {
    TFCL_PUSH(b->arena, c.outputs, (tfcl_output){{0, k}});
    TFCL_PUSH(b->arena, *out, NULL);
  }
  tfcl_inline(b, &c, in.at, out->at);
}

static void lower_node(program *p, const Tf__NodeDef *node) {
  static const struct {
    const char *op;
    void (*lower)(program *p, const Tf__NodeDef *node, tfcl_values in, tfcl_values *out);
  } own[] = {{"TfclSize", lower_size}, {"TfclGrid", lower_grid},  {"TfclLoad", lower_load},
             {"TfclLoop", begin_loop}, {"TfclEndLoop", end_loop}, {"TfclReturn", add_results}};
  tfcl_values in = {0}, out = {0};
  for (size_t k = 0; k < node->n_input; k++) {
    char *colon;
    int64_t source = strtol(node->input[k], &colon, 10);
    int64_t output = *colon ? strtol(colon + 1, NULL, 10) : 0;
    if (!check(p, source >= 0 && source < p->results.count && output >= 0 &&
                      output < p->results.at[source].count) ||
        !tfcl_require(p->b, p->results.at[source].at[output],
                      "a value is used after its loop; assign it to a variable that is set before "
                      "the loop"))
      return;
    TFCL_PUSH(p->b->arena, in, p->results.at[source].at[output]);
  }
  size_t kind = 0;
  int first = p->b->graph.nodes.count;
  while (kind < TFCL_COUNT(own) && !tfcl_equal(node->op, own[kind].op)) kind++;
  (kind < TFCL_COUNT(own) ? own[kind].lower : lower_op)(p, node, in, &out);
  tfcl_check_tiles(p->b, first);
  TFCL_PUSH(p->b->arena, p->results, out);
}

static program new_program(tfcl_arena *arena, tfcl_custom *custom, const tfcl_args *args) {
  program p = {TFCL_NEW(arena, tfcl_builder, 1), custom, args->outputs};
  *p.b = tfcl_new_builder(arena);
  for (int k = 0; k < args->inputs; k++)
    tfcl_add_param(p.b, args->in[k]->dtype, args->in[k]->shape, false);
  return p;
}

const char *tfcl_programs_identity(tfcl_arena *arena, const Tf__NodeDef *node) {
  ProtobufCBinaryData bytes = tfcl_node_attr(node, "programs")->s;
  tfcl_fingerprint hash = tfcl_fingerprint_of(bytes.data, bytes.len);
  return tfcl_format(arena, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
}

tfcl_custom *tfcl_lower_programs(tfcl_builder *b, const Tf__NodeDef *node, const tfcl_args *args,
                                 int *failed_node) {
  ProtobufCBinaryData bytes = tfcl_node_attr(node, "programs")->s;
  const Tf__GraphDef *nodes = TFCL_PARSE(b->arena, graph_def, bytes.data, bytes.len);
  tfcl_custom *custom = TFCL_NEW(b->arena, tfcl_custom, 1);
  *custom = (tfcl_custom){tfcl_declared_op(b->arena, node).name,
                          .body = tfcl_programs_identity(b->arena, node)};
  program p = {0};
  for (size_t i = 0; nodes && i < nodes->n_node; i++) {
    if (!p.b) p = new_program(b->arena, custom, args);
    lower_node(&p, nodes->node[i]);
    if (!tfcl_record_status(b, tfcl_builder_status(p.b))) return *failed_node = (int)i, NULL;
    if (p.b->graph.results.count) p.b = NULL;
  }
  bool valid = !p.b && custom->configurations.count;
  for (int c = 0; c < custom->configurations.count; c++)
    for (int k = 0; k < args->outputs; k++)
      valid = valid && custom->configurations.at[c].outputs.at[k].dtype == args->types[k];
  return tfcl_require(b, valid, "its program is malformed") ? custom : NULL;
}
