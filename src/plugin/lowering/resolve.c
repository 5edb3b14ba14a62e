// resolve.c: finds a node's formula, in the op table or among those that users have added.
#include <inttypes.h>

#include "base/key.h"
#include "plugin/lowering/lowering.h"

// The Python function can read any attribute, but a step's fingerprint covers only the common
// attribute types. So the identity includes a hash of them all.
static const char *identity_for(tfcl_arena *arena, const tfcl_implemented_op *impl,
                                const Tf__NodeDef *node) {
  tfcl_strbuf key = {.arena = arena};
  for (size_t a = 0; a < impl->tf_op->n_attr; a++) {
    const Tf__AttrValue *value = tfcl_node_attr(node, impl->tf_op->attr[a]->name);
    ProtobufCBinaryData bytes = tfcl_serialize(arena, &value->base);
    tfcl_key_bytes(&key, bytes.data, bytes.len);
  }
  return tfcl_format(arena, "%s %016" PRIx64, impl->def.identity, tfcl_key_fingerprint(&key).low);
}

static tfcl_resolved_op resolve_implemented(tfcl_arena *arena, const Tf__NodeDef *node) {
  for (const tfcl_implemented_op *impl = tfcl_implemented_ops(); impl; impl = impl->next) {
    if (!tfcl_equal(impl->def.name, node->op)) continue;
    tfcl_resolved_op found = tfcl_resolve_with(arena, node, &impl->def);
    if (!found.def) continue;
    tfcl_user_formula *formula = TFCL_NEW(arena, tfcl_user_formula, 1);
    *formula = (tfcl_user_formula){impl->def, node, impl};
    formula->def.identity = identity_for(arena, impl, node);
    found.def = &formula->def;
    return found;
  }
  return (tfcl_resolved_op){0};
}

static tfcl_node_args region_args(tfcl_arena *arena, const Tf__NodeDef *node, const char *name) {
  const Tf__ListValue *list = tfcl_list_attr(node, name);
  tfcl_node_args args = {0};
  for (size_t k = 0; k < list->n_type && k < list->n_i; k++)
    TFCL_PUSH(arena, args, (tfcl_node_arg){list->type[k], list->i[k]});
  return args;
}

// An op that pads its results has shapes that depend on no data, and so may join a cluster.
static const tfcl_op_def *def_for(tfcl_arena *arena, const Tf__NodeDef *node,
                                  const tfcl_op_def *def) {
  if (!(def->flags & TFCL_MAY_PAD) || !tfcl_node_attr(node, "pad_to_max_output_size")->b)
    return def;
  tfcl_op_def *padded = tfcl_arena_copy(arena, def, sizeof *def);
  padded->shape_fn = NULL;
  return padded;
}

tfcl_resolved_op tfcl_resolve_op(tfcl_arena *arena, const Tf__NodeDef *node) {
  static const tfcl_op_def region = {TFCL_REGION_OP, .flags = TFCL_OPAQUE};
  if (tfcl_equal(node->op, TFCL_REGION_OP))
    return (tfcl_resolved_op){&region, region_args(arena, node, "inputs"),
                              region_args(arena, node, "outputs")};
  const Tf__AttrValue *list = tfcl_node_attr(node, TFCL_LIST_ATTR);
  if (list) return tfcl_resolve_list_op(arena, node, list->type);
  if (tfcl_equal(node->op, TFCL_CUSTOM_OP)) return tfcl_resolve_custom(arena, node);
  tfcl_resolved_op found = resolve_implemented(arena, node);
  const tfcl_op_def *def = tfcl_find_op(node->op);
  if (found.def || !def) return found;
  found = tfcl_resolve_with(arena, node, def_for(arena, node, def));
  if (found.def) tfcl_replace_formula(arena, node, &found);
  return found;
}
