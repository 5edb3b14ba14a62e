// control.c: the nodes of loops and cases, and the traversal of regions.
#include "ir/control.h"

#include "ir/shape.h"

static tfcl_value add_control(tfcl_builder *b, tfcl_node node, int64_t depth, int64_t index) {
  node.control.depth = depth, node.control.index = index;
  return tfcl_add_node(b, node);
}

tfcl_value tfcl_case(tfcl_builder *b, tfcl_value condition, tfcl_value on_true,
                     tfcl_value on_false) {
  if (tfcl_is_splat(condition)) return condition->constant.splat.i ? on_true : on_false;
  if (on_true == on_false) return on_true;
  if (condition->op == TFCL_NOT) return tfcl_case(b, condition->in[0], on_false, on_true);
  tfcl_node node = tfcl_make_node(TFCL_CASE, on_true->dtype, on_true->shape, condition, on_true);
  node.in[2] = on_false;
  return tfcl_add_node(b, node);
}

// A binary search, since each test on the way may wait for the device.
static tfcl_value search(tfcl_builder *b, tfcl_value index, const tfcl_value *branches, int from,
                         int to) {
  int middle = (from + to) / 2;
  if (middle == from) return branches[from];
  tfcl_value below = tfcl_lt(b, index, tfcl_integer(b, TFCL_U32, middle));
  if (tfcl_is_splat(below))
    return below->constant.splat.i ? search(b, index, branches, from, middle)
                                   : search(b, index, branches, middle, to);
  tfcl_value low = search(b, index, branches, from, middle);
  return tfcl_case(b, below, low, search(b, index, branches, middle, to));
}

tfcl_value tfcl_switch(tfcl_builder *b, tfcl_value index, const tfcl_value *branches, int count) {
  return search(b, tfcl_bitcast(b, index, TFCL_U32), branches, 0, count);
}

void tfcl_guard_assertions(tfcl_builder *b, int first, tfcl_value condition) {
  for (tfcl_assertion *a = b->assertions.at; first < b->assertions.count; first++)
    a[first].failure = tfcl_case(b, condition, a[first].failure, tfcl_integer(b, TFCL_I64, 0));
}

tfcl_value tfcl_tuple(tfcl_builder *b, const tfcl_value *values, int count) {
  tfcl_value tuple = NULL;
  for (int i = 0; i < count; i++)
    tuple =
        add_control(b, tfcl_make_node(TFCL_TUPLE, TFCL_BOOL, TFCL_SCALAR, values[i], tuple), 0, i);
  return tuple;
}

tfcl_value tfcl_counter_of(tfcl_builder *b, const tfcl_loop *loop) {
  return add_control(b, tfcl_make_node(TFCL_COUNTER, TFCL_I64, TFCL_SCALAR, NULL, NULL),
                     loop->depth, 0);
}

static tfcl_value carried_node(tfcl_builder *b, const tfcl_loop *loop, tfcl_value like, int index) {
  return add_control(b, tfcl_make_node(TFCL_CARRIED, like->dtype, like->shape, NULL, NULL),
                     loop->depth, index);
}

int tfcl_carry(tfcl_builder *b, tfcl_loop *loop, tfcl_value initial) {
  tfcl_value current = initial ? carried_node(b, loop, initial, loop->carried.count) : NULL;
  return TFCL_PUSH(b->arena, loop->carried, (tfcl_carried){initial, current, current});
}

int tfcl_carry_stack(tfcl_builder *b, tfcl_loop *loop, tfcl_value x, int64_t count) {
  tfcl_shape shape = tfcl_with_axis(&x->shape, 0, count);
  int index = tfcl_carry(b, loop, tfcl_undefined(b, x->dtype, shape));
  tfcl_carried *stack = &loop->carried.at[index];
  shape.dims[0] = 1;
  stack->next = tfcl_update_slice(b, stack->current, tfcl_reshape(b, x, shape),
                                  (tfcl_value[TFCL_MAX_RANK]){tfcl_counter_of(b, loop)});
  return index;
}

void tfcl_add_while(tfcl_builder *b, tfcl_loop *loop) {
  int count = loop->carried.count;
  tfcl_value *values = TFCL_NEW(b->arena, tfcl_value, 2L * count);
  for (int i = 0; i < count; i++)
    values[i] = loop->carried.at[i].initial, values[count + i] = loop->carried.at[i].next;
  tfcl_node node =
      tfcl_make_node(TFCL_WHILE, TFCL_BOOL, TFCL_SCALAR, loop->limit, tfcl_tuple(b, values, count));
  node.in[2] = tfcl_tuple(b, values + count, count);
  tfcl_value x = add_control(b, node, loop->depth, 0);
  for (int i = 0; i < count; i++)
    if (!loop->carried.at[i].final)
      loop->carried.at[i].final = add_control(
          b, tfcl_make_node(TFCL_GET, values[i]->dtype, values[i]->shape, x, NULL), 0, i);
}

tfcl_loop tfcl_loop_of(tfcl_builder *b, tfcl_value x) {
  tfcl_loop loop = {x->control.depth, x->in[0]};
  tfcl_values initial = tfcl_tuple_values(b->arena, x->in[1]);
  tfcl_values next = tfcl_tuple_values(b->arena, x->in[2]);
  for (int i = 0; i < initial.count; i++) {
    tfcl_carry(b, &loop, initial.at[i]);
    loop.carried.at[i].next = next.at[i];
  }
  return loop;
}

int tfcl_position_in(const tfcl_region *region, tfcl_value x) {
  return tfcl_map_get(&region->positions, &x->id, sizeof x->id);
}

static bool is_missing(const tfcl_region *region, tfcl_value x, int64_t depth) {
  return (depth < 0 || tfcl_varies(x, depth)) && tfcl_position_in(region, x) < 0;
}

void tfcl_extend_region(tfcl_region *region, tfcl_value x, int64_t depth) {
  tfcl_arena *arena = region->positions.arena;
  tfcl_values stack = {0};
  if (is_missing(region, x, depth)) TFCL_PUSH(arena, stack, x);
  while (stack.count) {
    tfcl_value top = stack.at[stack.count - 1];
    int k = 0;
    while (k < tfcl_operands(top) && !is_missing(region, top->in[k], depth)) k++;
    if (k < tfcl_operands(top)) {
      TFCL_PUSH(arena, stack, top->in[k]);
      continue;
    }
    tfcl_map_add(&region->positions, &top->id, sizeof top->id,
                 TFCL_PUSH(arena, region->nodes, top));
    stack.count--;
  }
}

static void rewrite_values(tfcl_builder *b, tfcl_values values, int64_t depth,
                           tfcl_region_rule *rule, void *context) {
  tfcl_region region = {.positions = {b->arena}};
  for (int i = 0; i < values.count; i++) tfcl_extend_region(&region, values.at[i], depth);
  tfcl_value *copies = TFCL_NEW(b->arena, tfcl_value, region.nodes.count);
  const char *origin = b->origin;
  for (int i = 0; i < region.nodes.count && !b->error; i++) {
    tfcl_node node = *region.nodes.at[i];
    for (int k = 0, at; k < tfcl_operands(&node); k++)
      if ((at = tfcl_position_in(&region, node.in[k])) >= 0) node.in[k] = copies[at];
    if (depth >= 0) b->origin = b->graph.origins.at[node.id];
    copies[i] = rule(b, node, context);
  }
  b->origin = origin;
  for (int i = 0, at; i < values.count && !b->error; i++)
    if ((at = tfcl_position_in(&region, values.at[i])) >= 0) values.at[i] = copies[at];
}

tfcl_value tfcl_rewrite_value(tfcl_builder *b, tfcl_value x, int64_t depth, tfcl_region_rule *rule,
                              void *context) {
  rewrite_values(b, (tfcl_values){&x, 1}, depth, rule, context);
  return x;
}

void tfcl_rewrite_body(tfcl_builder *b, tfcl_loop *loop, tfcl_region_rule *rule, void *context) {
  tfcl_values next = {0};
  for (int i = 0; i < loop->carried.count; i++) TFCL_PUSH(b->arena, next, loop->carried.at[i].next);
  rewrite_values(b, next, loop->depth, rule, context);
  for (int i = 0; i < next.count; i++) loop->carried.at[i].next = next.at[i];
}

static tfcl_value replace(tfcl_builder *b, tfcl_node node, void *context) {
  tfcl_value value = node.op == TFCL_CARRIED ? ((tfcl_value *)context)[node.control.index] : NULL;
  return value ? value : tfcl_add_node(b, node);
}

void tfcl_replace_carried(tfcl_builder *b, tfcl_loop *loop, tfcl_value *values) {
  tfcl_rewrite_body(b, loop, replace, values);
}
