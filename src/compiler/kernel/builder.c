// builder.c: verifies and deduplicates each node, and places it in its block.
#include "compiler/kernel/kernel.h"

typedef struct tfcl_k_node node;

tfcl_kernel_builder *tfcl_new_kernel(tfcl_arena *arena, const tfcl_target *target,
                                     bool static_shapes) {
  tfcl_kernel_builder *k = TFCL_NEW(arena, tfcl_kernel_builder, 1);
  *k = (tfcl_kernel_builder){arena,    target,       static_shapes,
                             TFCL_I32, .granule = 1, .cse = {.arena = arena}};
  k->root = k->block = TFCL_NEW(arena, node, 1);
  *k->root = (node){TFCL_K_IF, .open = true};
  return k;
}

static bool is_pure(const node *x) {
  if (x->kind == TFCL_K_LOAD) return x->in[0]->read_only;
  return x->kind < TFCL_K_LOAD && x->kind != TFCL_K_ARG && x->kind != TFCL_K_BUFFER;
}

static bool is_block(const node *x) { return x->kind >= TFCL_K_FOR; }

// A pure value leaves each loop that defines none of its operands, but never an IF.
static tfcl_expr choose_block(const tfcl_kernel_builder *k, const node *x) {
  if (x->kind <= TFCL_K_BUFFER) return k->root;
  int needed = is_pure(x) && !k->saves_registers ? 0 : k->block->depth;
  for (int i = 0; i < x->count; i++) needed = (int)tfcl_max_i64(needed, x->in[i]->block->depth);
  tfcl_expr block = k->block;
  while (block->kind == TFCL_K_FOR && block->depth > needed) block = block->parent;
  return block;
}

// The id of the newest node that equals `x`, or -1, as a place to record a newer one.
static int *find_equal(tfcl_kernel_builder *k, const node *x) {
  int64_t *key = TFCL_NEW(k->arena, int64_t, 3 + 2 * x->count), *end = key;
  *end++ = ((x->kind * TFCL_OPCODE_COUNT + x->op) * TFCL_DTYPE_COUNT + x->dtype) * 32L + x->width;
  *end++ = x->imm;
  *end++ = (intptr_t)x->callee;
  for (int i = 0; i < x->count; i++) *end++ = x->in[i]->id, *end++ = x->scales ? x->scales[i] : 0;
  int entry = tfcl_map_add(&k->cse, key, (end - key) * sizeof *key, k->latest.count);
  if (entry == k->latest.count) TFCL_PUSH(k->arena, k->latest, -1);
  return &k->latest.at[entry];
}

tfcl_expr tfcl_k_node(tfcl_kernel_builder *k, node given) {
  if (!k->error) k->error = tfcl_k_verify_node(k, &given);
  if (is_pure(&given) || (given.kind == TFCL_K_ARG && k->shares_arguments)) {
    int *equal = find_equal(k, &given);
    if (*equal >= 0 && k->nodes.at[*equal]->block->open) return k->nodes.at[*equal];
    *equal = k->nodes.count;
  }
  tfcl_expr x = tfcl_arena_copy(k->arena, &given, sizeof given);
  x->in = tfcl_arena_copy(k->arena, x->in, x->count * sizeof *x->in);
  if (x->scales) x->scales = tfcl_arena_copy(k->arena, x->scales, x->count * sizeof *x->scales);
  x->id = TFCL_PUSH(k->arena, k->nodes, x);
  x->block = choose_block(k, x);
  tfcl_k_derive_facts(k, x);
  // A block joins its parent's body when it ends, after all that has been hoisted out of it.
  if (!is_block(x)) TFCL_PUSH(k->arena, x->block->body, x);
  bool collective = x->kind == TFCL_K_BARRIER || x->kind == TFCL_K_SHUFFLE || x->kind == TFCL_K_MMA;
  for (tfcl_expr block = k->block; block && collective; block = block->parent)
    block->collective = true;
  return x;
}

tfcl_expr tfcl_k_named(tfcl_expr x, const char *name) {
  if (!x->name) x->name = name;
  return x;
}
