// blocks.c: simplifies tile programs, and makes their dots and reductions work on matrices. Only a
// schedule knows what a program needs of the device, so each is built once on trial.
#include "compiler/rewrite/blocks.h"

#include "compiler/codegen/block.h"
#include "compiler/cpu/cpu.h"
#include "compiler/gpu/gpu.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/shape.h"

static tfcl_value reduce_matrix(tfcl_builder *b, tfcl_opcode op, tfcl_value x, int64_t rows,
                                int axis) {
  x = tfcl_reshape(b, x, TFCL_SHAPE(rows, tfcl_size(x) / rows));
  if (x->shape.dims[axis] == 1) return x;
  if (x->shape.dims[1] == 1) x = tfcl_reshape(b, x, TFCL_SHAPE(1, rows)), axis = 1;
  return tfcl_reduce(b, op, x, 1U << axis);
}

static tfcl_value reduce_as_matrix(tfcl_builder *b, tfcl_value reduce) {
  tfcl_value x = reduce->in[0];
  tfcl_opcode op = reduce->reduction.combiner;
  int64_t order[TFCL_MAX_RANK], count = 0, results = tfcl_size(reduce);
  if (results == 1) {  // In two steps, each of which keeps a GPU's elements where they are.
    x = reduce_matrix(b, op, x, tfcl_size(x) / tfcl_tile_columns(x), 1);
    return reduce_matrix(b, op, x, 1, 1);
  }
  bool leading = true, seen_kept = false;
  for (int d = 0; d < x->shape.rank; d++) {
    bool reduced = tfcl_has_bit(reduce->reduction.axes, d);
    if (x->shape.dims[d] > 1) leading &= !(reduced && seen_kept), seen_kept |= !reduced;
  }
  if (leading) return reduce_matrix(b, op, x, tfcl_size(x) / results, 0);
  for (int reduced = 0; reduced < 2; reduced++)
    for (int d = 0; d < x->shape.rank; d++)
      if (tfcl_has_bit(reduce->reduction.axes, d) == reduced) order[count++] = d;
  return reduce_matrix(b, op, tfcl_transpose(b, x, order), results, 1);
}

static tfcl_value use_matrices(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op == TFCL_REDUCE) return tfcl_reshape(b, reduce_as_matrix(b, &node), node.shape);
  // A schedule reads a transposed operand at no cost, if the transpose comes last.
  if (node.op == TFCL_CONVERT && tfcl_is_matrix_transpose(node.in[0]))
    return tfcl_move_axis(b, tfcl_convert(b, node.in[0]->in[0], node.dtype), 0, 1);
  if (node.op != TFCL_DOT) return tfcl_add_node(b, node);
  int64_t depth = tfcl_reduction_length(&node);
  tfcl_value lhs = tfcl_reshape(b, node.in[0], TFCL_SHAPE(tfcl_dot_m(&node), depth));
  tfcl_value rhs = tfcl_reshape(b, node.in[1], TFCL_SHAPE(depth, tfcl_dot_n(&node)));
  tfcl_node dot = *tfcl_dot(b, lhs, rhs, 0, 1);
  if (dot.op == TFCL_DOT && !tfcl_on_cpu(unit->target)) tfcl_narrow_operands(b, &dot, unit->target);
  return tfcl_reshape(b, tfcl_add_node(b, dot), node.shape);
}

const char *tfcl_schedule_block(tfcl_kernel_builder *k, const tfcl_configuration *c) {
  return (tfcl_on_cpu(k->target) ? tfcl_schedule_cpu_block : tfcl_schedule_gpu_block)(k, c);
}

static tfcl_status try_program(tfcl_arena *scratch, const tfcl_unit *unit,
                               const tfcl_configuration *c) {
  tfcl_kernel_builder *k = tfcl_new_kernel(scratch, unit->target, unit->static_shapes);
  for (int i = 0; i < c->program->body.params.count; i++)
    tfcl_k_add_operand(k, c->program->body.params.at[i].value->dtype, true);
  for (int i = 0; i < c->outputs.count; i++) tfcl_k_add_operand(k, c->outputs.at[i].dtype, false);
  const char *problem = tfcl_schedule_block(k, c);
  return problem ? tfcl_error(TFCL_INVALID_ARGUMENT, "%s", problem) : TFCL_OK;
}

const char *tfcl_fit_program(const tfcl_unit *unit, tfcl_configuration *c) {
  tfcl_tile_program *program = tfcl_arena_copy(unit->arena, c->program, sizeof *program);
  tfcl_rewrite_rule *const rules[] = {tfcl_simplify, use_matrices, NULL};
  tfcl_builder b;
  for (size_t i = 0; i < TFCL_COUNT(rules); i++) {
    b = tfcl_new_builder(unit->arena);
    tfcl_rewrite(&b, &program->body, rules[i], unit);
    if (b.error) return b.error;
    program->body = b.graph;
  }
  c->program = program;
  tfcl_record_status(&b, TFCL_WITH_ARENA(try_program, unit, c));
  return b.error;
}

// Tile programs and users' kernels have int32 sizes and positions.
static bool require_small_operands(tfcl_builder *b, const tfcl_custom *custom) {
  for (int k = 0; k < custom->inputs.count; k++)
    tfcl_require_int32_positions(b, tfcl_elements(&custom->inputs.at[k].shape), custom->name);
  for (int k = 0; k < tfcl_outputs_of(custom)->count; k++) {
    tfcl_shape shape = tfcl_custom_buffer_shape(custom, k);
    tfcl_require_int32_positions(b, tfcl_elements(&shape), custom->name);
  }
  return !b->error;
}

const tfcl_custom *tfcl_fit_kernel(tfcl_builder *b, const tfcl_custom *all, const tfcl_unit *unit) {
  if (!require_small_operands(b, all) || !tfcl_is_block_kernel(all)) return all;
  tfcl_custom *fitting = tfcl_arena_copy(unit->arena, all, sizeof *all);
  fitting->configurations.count = fitting->configurations.capacity = 0;
  const char *problem = NULL;
  for (int i = 0; i < all->configurations.count; i++) {
    tfcl_configuration c = all->configurations.at[i];
    problem = tfcl_fit_program(unit, &c);
    if (!problem) TFCL_PUSH(unit->arena, fitting->configurations, c);
  }
  if (!fitting->configurations.count && all->is_built_in)
    tfcl_fail(b, TFCL_UNIMPLEMENTED, "%s: %s", all->name, problem);
  tfcl_require(b, fitting->configurations.count, "%s: %s; add a configuration with smaller tiles",
               all->name, problem);
  return b->error ? all : fitting;
}

tfcl_value tfcl_fit_blocks(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op == TFCL_OUTPUT) node.custom.source = node.in[0]->custom.source;
  if (node.op == TFCL_KERNEL) node.custom.source = tfcl_fit_kernel(b, node.custom.source, unit);
  return tfcl_add_node(b, node);
}
