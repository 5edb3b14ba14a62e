// evaluate.c: runs the interpreter over a graph: each needed node once, or once per iteration.
#include <string.h>

#include "base/map.h"
#include "ir/interpret.h"

// The values that are known outside all loops, or in one iteration of a loop.
typedef struct frame {
  tfcl_arena *arena;
  void *const *params;
  bool runs_loops;
  struct frame *outer;
  int64_t depth, counter;
  const void **carried;
  tfcl_map memo;  // From a node's id to its index in `values`.
  TFCL_LIST(const void *) values;
  const tfcl_shape *tile;  // In a block kernel: the position in the grid.
} frame;

static const void *evaluate(frame *f, tfcl_value x);

static const void *lookup(const frame *f, tfcl_value x) {
  int found = tfcl_map_get(&f->memo, &x->id, sizeof x->id);
  return found < 0 || !f->values.at ? NULL : f->values.at[found];
}

// Returns null if a value is not available.
static const void **evaluate_tuple(frame *f, tfcl_value tuple) {
  tfcl_values nodes = tfcl_tuple_values(f->arena, tuple);
  const void **values = TFCL_NEW(f->arena, const void *, nodes.count);
  for (int i = 0; i < nodes.count; i++)
    if (!(values[i] = evaluate(f, nodes.at[i]))) return NULL;
  return values;
}

// The value of a WHILE is the list of its final values.
static const void *run_loop(frame *f, tfcl_value x) {
  const int64_t *limit = f->runs_loops ? evaluate(f, x->in[0]) : NULL;
  const void **carried = limit ? evaluate_tuple(f, x->in[1]) : NULL;
  for (int64_t i = 0; carried && i < *limit && *(const bool *)carried[0]; i++) {
    frame *inner = TFCL_NEW(f->arena, frame, 1);
    *inner = (frame){f->arena, f->params, true, f, x->control.depth, i, carried, {f->arena}};
    carried = evaluate_tuple(inner, x->in[2]);
  }
  return carried;
}

static void copy_tile(tfcl_value tile, const char *from, const tfcl_shape *at,
                      const tfcl_shape *shape, char *to) {
  int size = tfcl_dtype_size(tile->dtype);
  for (int64_t i = 0; i < tfcl_size(tile); i++) {
    tfcl_shape index = tfcl_unravel_index(&tile->shape, i);
    bool inside = true;
    for (int d = 0; d < at->rank; d++) {
      index.dims[d] += at->dims[d] * tile->shape.dims[d];
      inside = inside && index.dims[d] < shape->dims[d];
    }
    if (inside) memcpy(to + tfcl_ravel_index(shape, &index) * size, from + i * size, size);
  }
}

// The value of a block kernel is the list of its outputs, by its first configuration.
static const void *run_block_kernel(const frame *f, tfcl_value x, const void *const *inputs) {
  const tfcl_configuration *c = x->custom.source->configurations.at;
  const tfcl_graph *body = &c->program->body;
  void **outputs = TFCL_NEW(f->arena, void *, c->outputs.count);
  for (int k = 0; k < c->outputs.count; k++)
    outputs[k] =
        TFCL_NEW(f->arena, char, tfcl_bytes(c->outputs.at[k].dtype, &c->outputs.at[k].shape));
  for (int64_t i = 0; i < tfcl_elements(&c->program->grid); i++) {
    tfcl_shape at = tfcl_unravel_index(&c->program->grid, i);
    frame inner = {f->arena, (void *const *)inputs, true, .memo = {f->arena}, .tile = &at};
    for (int k = 0; k < c->outputs.count; k++) {
      tfcl_value tile = body->results.at[k].value;
      const void *elements = evaluate(&inner, tile);
      if (!elements) return NULL;
      copy_tile(tile, elements, &at, &c->outputs.at[k].shape, outputs[k]);
    }
  }
  return outputs;
}

// The operand to evaluate next, or null. A CASE needs only the branch that it selects.
static tfcl_value missing_operand(const frame *f, tfcl_value x, const void **inputs) {
  for (int k = 0; k < tfcl_operands(x) && x->op != TFCL_WHILE; k++) {
    if (k && x->op == TFCL_CASE && (k == 1) != *(const bool *)inputs[0]) continue;
    if (!(inputs[k] = lookup(f, x->in[k]))) return x->in[k];
  }
  return NULL;
}

static const void *compute(frame *f, tfcl_value x, const void *const *inputs) {
  if (!tfcl_size(x)) return "";
  switch (x->op) {
    case TFCL_PARAM: return f->params ? f->params[x->param] : NULL;
    case TFCL_WHILE: return run_loop(f, x);
    case TFCL_COUNTER: return &f->counter;
    case TFCL_CARRIED: return f->carried ? f->carried[x->control.index] : NULL;
    case TFCL_GET: return inputs[0] ? ((const void *const *)inputs[0])[x->control.index] : NULL;
    case TFCL_KERNEL: return run_block_kernel(f, x, inputs);
    case TFCL_OUTPUT: return inputs[0] ? ((const void *const *)inputs[0])[x->custom.output] : NULL;
    case TFCL_PROGRAM_ID:
      return f->tile ? tfcl_arena_copy(f->arena, &(int32_t){(int32_t)f->tile->dims[x->axis]}, 4)
                     : NULL;
    default: return tfcl_interpret_node(f->arena, x, inputs);
  }
}

// With a stack and not by recursion, since graphs can be deeper than a thread's stack.
static const void *evaluate(frame *f, tfcl_value x) {
  tfcl_values stack = {0};
  TFCL_PUSH(f->arena, stack, x);
  while (!lookup(f, x)) {
    tfcl_value top = stack.at[stack.count - 1];
    if (tfcl_is_custom(top->op) && !(f->runs_loops && tfcl_is_block_kernel(top->custom.source)))
      return NULL;
    if (top->loops && !f->outer) return NULL;
    bool invariant = f->outer && !(top->loops >> f->depth & 1);
    const void *inputs[TFCL_MAX_INPUTS] = {0};
    tfcl_value missing = invariant ? NULL : missing_operand(f, top, inputs);
    if (missing) {
      TFCL_PUSH(f->arena, stack, missing);
      continue;
    }
    const void *value = invariant ? evaluate(f->outer, top) : compute(f, top, inputs);
    if (!value) return NULL;
    tfcl_map_add(&f->memo, &top->id, sizeof top->id, TFCL_PUSH(f->arena, f->values, value));
    stack.count--;
  }
  return lookup(f, x);
}

const void *tfcl_interpret(tfcl_arena *arena, tfcl_value x, void *const *params) {
  return evaluate(&(frame){arena, params, .memo = {arena}}, x);
}

const void **tfcl_interpret_results(tfcl_arena *arena, const tfcl_graph *graph,
                                    void *const *params) {
  frame f = {arena, params, true, .memo = {arena}};
  const void **results = TFCL_NEW(arena, const void *, graph->results.count);
  for (int i = 0; i < graph->results.count; i++)
    results[i] = evaluate(&f, graph->results.at[i].value);
  return results;
}

bool *tfcl_find_host_values(tfcl_arena *arena, const tfcl_graph *graph, int64_t max_elements) {
  bool *on_host = TFCL_NEW(arena, bool, graph->nodes.count);
  for (int i = 0; i < graph->nodes.count; i++) {
    tfcl_value x = graph->nodes.at[i];
    on_host[i] = tfcl_size(x) <= max_elements &&
                 (tfcl_is_interpretable(x->op) || x->op == TFCL_COUNTER) &&
                 (x->op != TFCL_PARAM || graph->params.at[x->param].on_host);
    for (int k = 0; k < tfcl_operands(x); k++) on_host[i] = on_host[i] && on_host[x->in[k]->id];
  }
  return on_host;
}
