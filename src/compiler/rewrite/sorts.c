// sorts.c: a sort that is too long for one kernel becomes a sort of runs, and then merges.
#include "compiler/codegen/unfusible.h"
#include "compiler/cpu/cpu.h"
#include "compiler/gpu/gpu.h"
#include "compiler/rewrite/rewrite.h"

tfcl_value tfcl_expand_sorts(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op != TFCL_SORT || node.sort.merges) return tfcl_add_node(b, node);
  int64_t length = node.sort.run;
  int64_t capacity = (tfcl_on_cpu(unit->target) ? tfcl_radix_sort_capacity
                                                : tfcl_bitonic_sort_capacity)(unit->target);
  node.sort.run = tfcl_min_i64(length, tfcl_max_i64(capacity, TFCL_SHORT_RUN));
  tfcl_value sorted = tfcl_add_node(b, node);
  while (node.sort.run < length) {
    node.in[0] = sorted, node.sort = (tfcl_sort_attrs){2 * node.sort.run, true};
    sorted = tfcl_add_node(b, node);
  }
  return sorted;
}
