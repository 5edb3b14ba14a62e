// block.c: the nodes of tile programs, their rules, and the kernel that holds them.
#include "ir/block.h"

#include "ir/shape.h"

// The compiler recurses over a body.
enum { MAX_NODES = 8192, MAX_CHAIN = 400, MAX_AFFINE_DEPTH = 10 };

tfcl_value tfcl_program_id(tfcl_builder *b, int64_t axis) {
  tfcl_node node = tfcl_make_node(TFCL_PROGRAM_ID, TFCL_I32, TFCL_SCALAR, NULL, NULL);
  node.axis = axis;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_run_time_size(tfcl_builder *b, int64_t size) {
  tfcl_node node = tfcl_make_node(TFCL_SIZE, TFCL_I32, TFCL_SCALAR, NULL, NULL);
  node.size = size;
  tfcl_require(b, size >= 0, "a size is negative");
  tfcl_require_int32_positions(b, size, "a block kernel");
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_index_tile(tfcl_builder *b, tfcl_value start, int64_t count) {
  return tfcl_add(b, start, tfcl_iota(b, TFCL_I32, TFCL_SHAPE(count), 0));
}

// If the int32 vector `x` grows by a constant `slope`: its first element. Otherwise null.
static tfcl_value first_of(tfcl_builder *b, tfcl_value x, int depth, int64_t *slope) {
  *slope = x->op == TFCL_IOTA;
  if (x->op == TFCL_IOTA || tfcl_is_splat(x))
    return tfcl_integer(b, TFCL_I32, *slope ? 0 : x->constant.splat.i);
  if (x->op == TFCL_VIEW && tfcl_size(x->in[0]) == 1) return tfcl_reshape(b, x->in[0], TFCL_SCALAR);
  if (x->op < TFCL_ADD || x->op > TFCL_MUL || depth == MAX_AFFINE_DEPTH) return NULL;
  int64_t slopes[2];
  tfcl_value left = first_of(b, x->in[0], depth + 1, &slopes[0]);
  tfcl_value right = left ? first_of(b, x->in[1], depth + 1, &slopes[1]) : NULL;
  if (!right) return NULL;
  *slope = x->op == TFCL_ADD ? slopes[0] + slopes[1] : slopes[0] - slopes[1];
  if (x->op == TFCL_MUL && (slopes[0] || slopes[1])) {
    tfcl_value factor = x->in[slopes[0] != 0];
    if (!tfcl_is_splat(factor)) return NULL;
    *slope = (slopes[0] + slopes[1]) * factor->constant.splat.i;
  }
  return *slope == (int32_t)*slope ? tfcl_binary(b, x->op, left, right) : NULL;
}

// An index that int32 lacks stays outside every tensor.
static tfcl_value narrow_index(tfcl_builder *b, tfcl_value x) {
  if (x->dtype == TFCL_I64) x = tfcl_max(b, x, tfcl_integer(b, TFCL_I64, -1));
  if (tfcl_dtype_size(x->dtype) == 8) x = tfcl_min(b, x, tfcl_integer(b, x->dtype, INT32_MAX));
  return tfcl_convert(b, x, TFCL_I32);
}

tfcl_value tfcl_load_tile(tfcl_builder *b, tfcl_value tensor, const tfcl_value *indices) {
  tfcl_node node = tfcl_make_node(TFCL_LOAD, tensor->dtype, TFCL_SCALAR, tensor, NULL);
  node.load.starts = tensor->shape.rank;
  for (int axis = 0; axis < node.load.starts; axis++) {
    tfcl_require(b, tfcl_dtype_in(indices[axis]->dtype, TFCL_INTEGERS), "an index is no integer");
    tfcl_shape_extend(&node.shape, &indices[axis]->shape, 0, indices[axis]->shape.rank);
  }
  tfcl_value zeros = tfcl_splat(b, node.dtype, node.shape, (tfcl_scalar){0});
  if (b->error || !tfcl_size(tensor) || !tfcl_size(zeros)) return zeros;
  for (int64_t axis = 0, first = 0; axis < node.load.starts; axis++) {
    tfcl_value index = narrow_index(b, indices[axis]);
    int64_t rank = index->shape.rank, slope = 0;
    tfcl_value start = rank == 1 ? first_of(b, index, 0, &slope) : NULL;
    bool consecutive = start && slope == 1;
    tfcl_view_attrs spread = {0};
    for (int64_t d = 0; d < node.shape.rank; d++) {
      bool own = d >= first && d < first + rank;
      spread.axis[d] = own ? d - first : -1, spread.step[d] = 1;
      if (own) node.load.axis[d] = consecutive ? axis : -1;
    }
    node.in[1 + axis] = consecutive ? start
                        : rank      ? tfcl_view(b, index, node.shape, spread)
                                    : index;
    first += rank;
  }
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_count_tiles(tfcl_builder *b, tfcl_value length, int64_t size) {
  tfcl_value zero = tfcl_integer(b, TFCL_I32, 0), one = tfcl_integer(b, TFCL_I32, 1);
  tfcl_value last = tfcl_sub(b, tfcl_max(b, length, one), one);
  last = tfcl_div(b, last, tfcl_integer(b, TFCL_I32, size));
  return tfcl_select(b, tfcl_lt(b, zero, length), tfcl_add(b, last, one), zero);
}

tfcl_loop tfcl_begin_tile_loop(tfcl_builder *b, tfcl_value count, tfcl_value *counter) {
  tfcl_value always = tfcl_integer(b, TFCL_BOOL, true);
  tfcl_loop loop = tfcl_begin_loop(b, always);
  loop.carried.at[0].next = always;
  loop.limit = tfcl_convert(b, tfcl_max(b, count, tfcl_integer(b, TFCL_I32, 0)), TFCL_I64);
  *counter = tfcl_convert(b, tfcl_counter_of(b, &loop), TFCL_I32);
  return loop;
}

void tfcl_end_tile_loop(tfcl_builder *b, tfcl_loop *loop) {
  b->open_loops = (int)loop->depth;
  tfcl_add_while(b, loop);
}

bool *tfcl_find_tiles(tfcl_arena *arena, const tfcl_graph *body) {
  bool *is_tile = TFCL_NEW(arena, bool, body->nodes.count);
  for (int i = 0; i < body->results.count; i++) is_tile[body->results.at[i].value->id] = true;
  for (int i = body->nodes.count - 1; i >= 0; i--) {
    tfcl_value x = body->nodes.at[i];
    for (int k = x->op == TFCL_LOAD; k < tfcl_operands(x) && is_tile[i]; k++)
      is_tile[x->in[k]->id] = true;
  }
  return is_tile;
}

void tfcl_check_tiles(tfcl_builder *body, int first) {
  for (int i = first; i < body->graph.nodes.count; i++) {
    tfcl_value x = body->graph.nodes.at[i];
    bool lacking = x->op == TFCL_UPDATE_SLICE || x->op == TFCL_CONDITIONAL || x->op == TFCL_CASE ||
                   (tfcl_has(x->op, TFCL_IS_UNFUSIBLE) && !tfcl_is_control(x->op));
    tfcl_require(body, !lacking,
                 "tiles have no %s; do that outside the kernel, or use elementwise ops, "
                 "reductions and matmuls",
                 tfcl_primitives[x->op].name);
    tfcl_require(body, x->op != TFCL_DOT || tfcl_extent(&x->shape, 0, x->reduction.batch) == 1,
                 "a product of tiles has no batch; make the batch an axis of the grid");
    tfcl_require(body, tfcl_size(x) <= TFCL_MAX_TILE,
                 "a tile has over %d elements; loop over smaller ones", TFCL_MAX_TILE);
  }
}

static void check_size(tfcl_builder *body) {
  const tfcl_graph *graph = &body->graph;
  int *chains = TFCL_NEW(body->arena, int, graph->nodes.count), longest = 0;
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_value x = graph->nodes.at[i];
    for (int k = 0; k < tfcl_operands(x); k++)
      chains[i] = (int)tfcl_max_i64(chains[i], chains[x->in[k]->id] + 1);
    longest = (int)tfcl_max_i64(longest, chains[i]);
  }
  tfcl_require(body, graph->nodes.count <= MAX_NODES && longest <= MAX_CHAIN,
               "the kernel is too long; repeat work with a loop over tiles, and not by unrolling");
}

void tfcl_add_program(tfcl_custom *custom, tfcl_builder *body, const tfcl_shape *extents,
                      const tfcl_shape *steps) {
  check_size(body);
  tfcl_tile_program *program = TFCL_NEW(body->arena, tfcl_tile_program, 1);
  *program = (tfcl_tile_program){body->graph, *extents};
  for (int d = 0; d < extents->rank; d++)
    program->grid.dims[d] = tfcl_ceil_div(extents->dims[d], steps->dims[d]);
  tfcl_require_int32_positions(body, tfcl_elements(&program->grid), "a block kernel");
  tfcl_configuration c = {.program = program};
  for (int k = 0; k < body->graph.results.count; k++) {
    tfcl_value tile = body->graph.results.at[k].value;
    tfcl_declaration output = {
        .name = tfcl_format(body->arena, "%d", k), .dtype = tile->dtype, .shape = tile->shape};
    bool valid = tile->shape.rank >= extents->rank && !tile->loops && tfcl_size(tile);
    for (int d = 0; d < extents->rank && valid; d++) {
      bool is_whole = tile->shape.dims[d] == steps->dims[d];
      output.shape.dims[d] = (is_whole ? extents : &program->grid)->dims[d];
      valid = is_whole || tile->shape.dims[d] == 1;
    }
    tfcl_require(body, valid, "result %d is no tile of the grid", k);
    tfcl_require(body,
                 !custom->configurations.count ||
                     tfcl_same_shape(&output.shape, &tfcl_outputs_of(custom)->at[k].shape),
                 "the shape of result %d depends on the configuration", k);
    TFCL_PUSH(body->arena, c.outputs, output);
  }
  if (!body->error) TFCL_PUSH(body->arena, custom->configurations, c);
}

typedef struct {
  tfcl_builder *outer;
  tfcl_values *inputs;
} lifter;

// A kernel has no memory of its own for a constant's elements, so they become an input.
static tfcl_value lift_constant(tfcl_builder *b, tfcl_node node, void *context) {
  const lifter *l = context;
  if (node.op != TFCL_CONST || !node.constant.data) return tfcl_add_node(b, node);
  tfcl_value outside = tfcl_add_node(l->outer, node);
  int param = 0;
  while (param < l->inputs->count && l->inputs->at[param] != outside) param++;
  if (param == l->inputs->count) TFCL_PUSH(b->arena, *l->inputs, outside);
  for (int i = b->graph.params.count; i <= param; i++)
    tfcl_add_param(b, l->inputs->at[i]->dtype, l->inputs->at[i]->shape, false);
  return b->graph.params.at[param].value;
}

static void lift_constants(tfcl_builder *b, tfcl_configuration *c, tfcl_values *inputs) {
  tfcl_builder body = tfcl_new_builder(b->arena);
  const tfcl_graph *old = &c->program->body;
  for (int i = 0; i < old->params.count; i++)
    tfcl_add_param(&body, inputs->at[i]->dtype, inputs->at[i]->shape, false);
  for (int k = 0; k < old->results.count; k++)
    tfcl_add_result(&body,
                    tfcl_rewrite_value(&body, old->results.at[k].value, -1, lift_constant,
                                       &(lifter){b, inputs}),
                    TFCL_TO_DEVICE, 0);
  tfcl_record_status(b, tfcl_builder_status(&body));
  c->program = tfcl_arena_copy(b->arena, &(tfcl_tile_program){body.graph, c->program->grid},
                               sizeof(tfcl_tile_program));
}

void tfcl_add_block_kernel(tfcl_builder *b, tfcl_custom *custom, tfcl_values inputs,
                           tfcl_value *outputs) {
  inputs.capacity = inputs.count;  // Pushing makes a copy.
  for (int c = 0; c < custom->configurations.count; c++)
    lift_constants(b, &custom->configurations.at[c], &inputs);
  const tfcl_declarations *declared = tfcl_outputs_of(custom);
  if (!tfcl_require(b, inputs.count <= TFCL_MAX_INPUTS && declared->count <= TFCL_MAX_OUTPUTS,
                    "a block kernel has at most %d inputs and constant tensors, and %d outputs",
                    TFCL_MAX_INPUTS, TFCL_MAX_OUTPUTS))
    return;
  tfcl_node node = {TFCL_KERNEL, TFCL_U8};
  node.custom.source = custom;
  for (int k = 0; k < inputs.count; k++) {
    tfcl_value x = inputs.at[k];
    // An empty tensor has no address.
    node.in[k] = tfcl_size(x) ? x : tfcl_splat(b, x->dtype, TFCL_SCALAR, (tfcl_scalar){0});
    TFCL_PUSH(b->arena, custom->inputs, (tfcl_declaration){.dtype = x->dtype, .shape = x->shape});
  }
  bool has_work = tfcl_elements(&custom->configurations.at[0].program->grid);
  tfcl_value kernel = has_work ? tfcl_add_node(b, node) : NULL;
  for (int k = 0; k < declared->count && !b->error; k++)
    outputs[k] =
        kernel ? b->graph.nodes.at[kernel->id + 1 + k]
               : tfcl_splat(b, declared->at[k].dtype, declared->at[k].shape, (tfcl_scalar){0});
}
