// statements.c: the launch, memory accesses, variables and control flow.
#include "compiler/kernel/notation.h"

enum { LOCAL_ALIGNMENT = 64 };

typedef struct tfcl_k_node node;

tfcl_expr tfcl_k_launch(tfcl_kernel_builder *k, int64_t groups, int64_t group_size) {
  k->groups = groups, k->group_size = group_size;
  if (k->static_shapes && groups == 1) return INT(0);
  return tfcl_k_node(k, (node){TFCL_K_GROUP, k->index_type, 1});
}

tfcl_expr tfcl_k_item(tfcl_kernel_builder *k) {
  return tfcl_k_node(k, (node){TFCL_K_ITEM, k->index_type, 1});
}

static tfcl_expr buffer(tfcl_kernel_builder *k, tfcl_space space, tfcl_dtype dtype, int64_t imm,
                        int alignment) {
  tfcl_expr x = tfcl_k_node(k, (node){TFCL_K_BUFFER, dtype, 1, .imm = imm, .space = space});
  x->multiple = tfcl_max_i64(alignment / tfcl_dtype_size(dtype), 1);
  return x;
}

// The runtime aligns operands for the gpu schedule: see runtime/exec/staging.c.
void tfcl_k_add_operand(tfcl_kernel_builder *k, tfcl_dtype dtype, bool read_only) {
  int alignment = tfcl_on_cpu(k->target) ? 1 : TFCL_OPERAND_ALIGNMENT;
  tfcl_expr x = buffer(k, TFCL_GLOBAL, dtype, k->operands.count, alignment);
  x->read_only = read_only;
  TFCL_PUSH(k->arena, k->operands, x);
}

tfcl_expr tfcl_k_local(tfcl_kernel_builder *k, tfcl_dtype dtype, int64_t count) {
  int64_t start = tfcl_round_up(k->local_used, LOCAL_ALIGNMENT);
  k->local_used = start + count * tfcl_dtype_size(dtype);
  k->local_bytes = tfcl_max_i64(k->local_bytes, k->local_used);
  return buffer(k, TFCL_LOCAL, dtype, start, LOCAL_ALIGNMENT);
}

tfcl_expr tfcl_k_private(tfcl_kernel_builder *k, tfcl_dtype dtype, int64_t count) {
  return buffer(k, TFCL_PRIVATE, dtype, count, LOCAL_ALIGNMENT);
}

tfcl_expr tfcl_k_offset(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index) {
  if (tfcl_k_is(index, 0)) return pointer;
  return tfcl_k_node(k, (node){TFCL_K_OFFSET, pointer->dtype, 1, TFCL_K_IN(pointer, index)});
}

tfcl_expr tfcl_k_load(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index, int width,
                      tfcl_expr mask) {
  if (mask && tfcl_k_is(mask, 0))
    return tfcl_k_splat(k, tfcl_k_number(k, pointer->dtype, 0), width);
  node load = {TFCL_K_LOAD, pointer->dtype, width, TFCL_K_IN(pointer, index, mask)};
  if (!mask || tfcl_k_is(mask, 1)) load.count--;
  return tfcl_k_node(k, load);
}

void tfcl_k_store(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index, tfcl_expr value) {
  tfcl_k_node(k,
              (node){TFCL_K_STORE, value->dtype, value->width, TFCL_K_IN(pointer, index, value)});
}

void tfcl_k_prefetch(tfcl_kernel_builder *k, tfcl_expr pointer, tfcl_expr index) {
  tfcl_k_node(k, (node){TFCL_K_PREFETCH, pointer->dtype, 1, TFCL_K_IN(pointer, index)});
}

void tfcl_k_barrier(tfcl_kernel_builder *k, tfcl_space fence) {
  tfcl_k_node(k, (node){TFCL_K_BARRIER, .width = 1, .imm = fence == TFCL_GLOBAL});
}

tfcl_expr tfcl_k_variable(tfcl_kernel_builder *k, const char *name, tfcl_expr initial) {
  return tfcl_k_node(
      k, (node){TFCL_K_VARIABLE, initial->dtype, initial->width, TFCL_K_IN(initial), .name = name});
}

tfcl_expr tfcl_k_get(tfcl_kernel_builder *k, tfcl_expr variable) {
  return tfcl_k_node(k, (node){TFCL_K_GET, variable->dtype, variable->width, TFCL_K_IN(variable)});
}

void tfcl_k_set(tfcl_kernel_builder *k, tfcl_expr variable, tfcl_expr value) {
  value = tfcl_k_splat(k, value, variable->width);
  tfcl_k_node(k, (node){TFCL_K_SET, variable->dtype, variable->width, TFCL_K_IN(variable, value)});
}

// Opens `block`, or if that is null goes on in the current one. Returns `result`.
static tfcl_expr open_block(tfcl_kernel_builder *k, tfcl_expr block, tfcl_expr result) {
  TFCL_PUSH(k->arena, k->open, block);
  if (!block) return result;
  block->parent = k->block, block->depth = k->block->depth + 1, block->open = true;
  block->block = k->block = block;
  return result;
}

// A loop that runs exactly once is folded away, so its body must have no BREAK.
tfcl_expr tfcl_k_for(tfcl_kernel_builder *k, const char *name, tfcl_expr from, tfcl_expr to,
                     tfcl_expr step, int unroll) {
  tfcl_expr span = SUB(to, from);
  if (span->high <= 0) return NULL;
  if (span->low > 0 && span->high <= step->low) return open_block(k, NULL, from);
  tfcl_expr loop = tfcl_k_node(k, (node){TFCL_K_FOR, k->index_type, 1, .imm = unroll,
                                         TFCL_K_IN(from, to, step), .name = name});
  return open_block(k, loop, loop);
}

tfcl_expr tfcl_k_if(tfcl_kernel_builder *k, tfcl_expr condition) {
  if (!condition || tfcl_k_is(condition, 1)) return open_block(k, NULL, k->block);
  if (tfcl_k_is(condition, 0)) return NULL;
  tfcl_expr branch = tfcl_k_node(k, (node){TFCL_K_IF, .width = 1, TFCL_K_IN(condition)});
  return open_block(k, branch, branch);
}

tfcl_expr tfcl_k_for_each(tfcl_kernel_builder *k, int64_t count, int64_t per_task) {
  if (tfcl_on_cpu(k->target)) {
    tfcl_expr step = SIZE(per_task),
              from = MUL(tfcl_k_launch(k, tfcl_ceil_div(count, per_task), 1), step);
    return tfcl_k_for(k, "index", from, END(from, step, SIZE(count)), INT(1), TFCL_ANY_UNROLL);
  }
  int64_t size = k->target->max_group_size;
  tfcl_expr group = tfcl_k_launch(k, tfcl_ceil_div(count, size), size);
  LET(index, INDEX(group, size, tfcl_k_item(k)));
  tfcl_k_if(k, LESS(index, SIZE(count)));
  return index;
}

tfcl_expr tfcl_k_end(tfcl_kernel_builder *k) {
  tfcl_expr block = k->open.at[--k->open.count];
  if (!block) return NULL;
  block->open = false;
  k->block = block->parent;
  TFCL_PUSH(k->arena, k->block->body, block);
  return NULL;
}

void tfcl_k_break_if(tfcl_kernel_builder *k, tfcl_expr condition) {
  tfcl_expr loop = k->open.count ? k->open.at[k->open.count - 1] : NULL;
  if (!loop || loop->kind != TFCL_K_FOR) {
    k->error = "a break is not directly in a loop";
    return;
  }
  loop->uniform = loop->uniform && condition->uniform;
  tfcl_k_node(k, (node){TFCL_K_BREAK, .width = 1, TFCL_K_IN(condition)});
}
