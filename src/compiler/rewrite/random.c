// random.c: decides where random bits are made. A CPU makes many faster in a kernel of their own.
#include "compiler/rewrite/rewrite.h"
#include "ir/interpret.h"

tfcl_value tfcl_inline_random(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op == TFCL_RANDOM)
    node.random.inlined = !tfcl_on_cpu(unit->target) || tfcl_size(&node) <= TFCL_SMALL;
  return tfcl_add_node(b, node);
}
