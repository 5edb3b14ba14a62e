// resolve.c: finds a node's formula, in the op table or among those that users have added.
#include <inttypes.h>

#include "base/key.h"
#include "plugin/lowering/lowering.h"

// The function sees attributes of every kind, and a step's fingerprint covers only the usual ones.
static const char *identity_for(tfcl_arena *arena, const tfcl_added_op *i, const Tf__Node *node) {
  tfcl_strbuf key = {.arena = arena};
  for (size_t a = 0; a < i->schema->n_attrs; a++) {
    const Tf__Value *value = tfcl_node_attr(node, i->schema->attrs[a]->name);
    uint8_t *bytes = TFCL_NEW(arena, uint8_t, tf__value__get_packed_size(value));
    tfcl_key_bytes(&key, bytes, tf__value__pack(value, bytes));
  }
  return tfcl_format(arena, "%s %016" PRIx64, i->def.identity, tfcl_key_fingerprint(&key).low);
}

static tfcl_interface implemented_interface(tfcl_arena *arena, const Tf__Node *node) {
  for (const tfcl_added_op *i = tfcl_newest_added_op(); i; i = i->older) {
    if (!tfcl_equal(i->def.name, node->op)) continue;
    tfcl_interface found = tfcl_interface_with(arena, node, &i->def);
    if (!found.def) continue;
    tfcl_extension *made = TFCL_NEW(arena, tfcl_extension, 1);
    *made = (tfcl_extension){i->def, node, i};
    made->def.identity = identity_for(arena, i, node);
    found.def = &made->def;
    return found;
  }
  return (tfcl_interface){0};
}

tfcl_interface tfcl_interface_of(tfcl_arena *arena, const Tf__Node *node) {
  if (tfcl_equal(node->op, TFCL_CUSTOM_OP)) return tfcl_custom_interface(arena, node);
  const tfcl_op_def *def = tfcl_find_op(node->op);
  if (!def) return implemented_interface(arena, node);
  tfcl_interface found = tfcl_interface_with(arena, node, def);
  if (found.def) tfcl_replace_formula(arena, node, &found);
  return found;
}
