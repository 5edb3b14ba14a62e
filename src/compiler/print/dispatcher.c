// dispatcher.c: joins kernels into a program. A CPU's driver optimizes, assembles and links each
// __kernel by itself, which takes longer than most kernels' own code does. So the cpu schedule's
// kernels are plain functions, and a program has one __kernel that calls the selected one.
#include <inttypes.h>

#include "compiler/print/print.h"

static void print_case(tfcl_strbuf *out, const tfcl_kernel_source *source) {
  tfcl_appendf(out,
               "    case 0x%" PRIx64
               "UL: %s(tfcl_block.args, tfcl_task_counter, get_global_size(0), scratch",
               source->selector, source->name);
  for (int i = 0; i < source->operands; i++) tfcl_appendf(out, ", tfcl_memory%d", i);
  tfcl_appendf(out, "); break;\n");
}

const char *tfcl_print_program(tfcl_arena *arena, const tfcl_kernel_source *sources, int count) {
  tfcl_strbuf out = {.arena = arena}, cases = {.arena = arena};
  int64_t operands = 0, local_bytes = 1;
  for (const tfcl_kernel_source *source = sources; source < sources + count; source++) {
    tfcl_appendf(&out, "%s", source->text);
    if (!source->selector) continue;
    print_case(&cases, source);
    operands = tfcl_max_i64(operands, source->operands);
    local_bytes = tfcl_max_i64(local_bytes, source->local_bytes);
  }
  if (!cases.length) return out.data;
  // Without a vector type as the hint, Intel's compiler spends seconds vectorizing across items.
  // The read of a constant makes the system map the program's constants. A masked load with no
  // true lane does not, and takes a hundred nanoseconds for as long as its page is missing.
  tfcl_appendf(&out,
               "__constant int tfcl_constant = 1;\n"
               "typedef struct { ulong selector, args[%d]; } tfcl_dispatch_block;\n"
               "__kernel __attribute__((reqd_work_group_size(1, 1, 1), vec_type_hint(float4)))\n"
               "void " TFCL_DISPATCHER
               "(tfcl_dispatch_block tfcl_block, __global uint *tfcl_task_counter",
               TFCL_ARGUMENT_BYTES / 8);
  for (int i = 0; i < operands; i++) tfcl_appendf(&out, ", __global char *tfcl_memory%d", i);
  tfcl_appendf(&out,
               ") {\n  __local char scratch[%d] __attribute__((aligned(64)));\n"
               "  (void)*(volatile __constant int *)&tfcl_constant;\n"
               "  switch (tfcl_block.selector) {\n%s  }\n}\n",
               (int)local_bytes, cases.data);
  return out.data;
}
