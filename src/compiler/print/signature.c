// signature.c: wraps printed statements in a kernel function, and names that by a hash.
#include <inttypes.h>
#include <string.h>

#include "compiler/print/printer.h"

typedef struct {
  const tfcl_target *target;
  const tfcl_launch_part *parts;
  int count, operands;
  const char *name;
} launch;

static void print_definitions(tfcl_printer *p, const launch *l) {
  tfcl_map seen = {.arena = p->arena};
  // Contraction into FMAs could round two copies of one value differently.
  if (!l->parts->printed->user_kernel) tfcl_print_line(p, "#pragma OPENCL FP_CONTRACT OFF");
  for (int i = 0; i < l->count; i++) {
    const tfcl_strings *texts = &l->parts[i].printed->definitions;
    for (int d = 0, count; count = (int)seen.count, d < texts->count; d++)
      if (tfcl_map_add(&seen, texts->at[d], strlen(texts->at[d]), count) == count)
        tfcl_appendf(&p->out, "%s", texts->at[d]);
  }
  int words = l->parts->printed->words.count;
  tfcl_print_line(p, "typedef struct { ulong offset[%d]; %s} %s_args;", l->operands,
                  words ? TEXT("int word[%d]; ", words) : "", l->name);
}

static const char *pointer_type(tfcl_printer *p, const tfcl_launch_part *part, int operand) {
  return TEXT("__global %s *", tfcl_memory_type(p, part->printed->operands.at[operand], 1));
}

static const char *pointer_text(tfcl_printer *p, const tfcl_launch_part *part, int operand) {
  int slot = part->slots[operand];
  return TEXT("(%s)(tfcl_memory%d + tfcl_args.offset[%d])", pointer_type(p, part, operand), slot,
              slot);
}

// A task is a function, since PoCL compiles three copies of whatever is inlined in a kernel; it
// crashes if the function is static. Without min_vector_width, Clang uses half of AVX-512's width.
static void define_task(tfcl_printer *p, const launch *l, int index) {
  const tfcl_printed *printed = l->parts[index].printed;
  tfcl_appendf(&p->out,
               "__attribute__((noinline, min_vector_width(%d)))\nvoid %s_%d(const int task",
               32 * l->target->vector_width, l->name, index);
  for (int i = 0; i < printed->operands.count; i++)
    tfcl_appendf(&p->out, ", %sp%d", pointer_type(p, &l->parts[index], i), i);
  if (printed->local_bytes) tfcl_appendf(&p->out, ", __local char *scratch");
  if (printed->words.count) tfcl_appendf(&p->out, ", %s_args tfcl_args", l->name);
  tfcl_appendf(&p->out, ") {\n%s}\n", printed->statements);
}

static void call_task(tfcl_printer *p, const launch *l, int index) {
  const tfcl_launch_part *part = &l->parts[index];
  int first = (int)part->first_task, tasks = (int)part->printed->grid.items[0];
  tfcl_appendf(&p->out, "    %s%s_%d(task - %d",
               l->count > 1 ? TEXT("if (task - %d < %d) ", first, tasks) : "", l->name, index,
               first);
  for (int i = 0; i < part->printed->operands.count; i++)
    tfcl_appendf(&p->out, ", %s", pointer_text(p, part, i));
  tfcl_appendf(&p->out, "%s%s);\n", part->printed->local_bytes ? ", scratch" : "",
               part->printed->words.count ? ", tfcl_args" : "");
}

// Dynamic scheduling of a launch's tasks over a CPU's cores. A driver hands out work-groups in
// large batches, so a core that is slow or starts late would delay the launch. There is a
// work-group per task, and each takes tasks from a counter until none is left. That makes twice as
// many increments as tasks, and the last one resets the counter for the next launch.
static void print_task_loop(tfcl_printer *p, const launch *l) {
  tfcl_print_line(p, "const uint tasks = get_global_size(0);");
  tfcl_print_line(p, "uint task;");
  tfcl_print_line(p, "while ((task = atomic_inc(tfcl_task_counter)) < tasks) {");
  for (int i = 0; i < l->count; i++) call_task(p, l, i);
  tfcl_print_line(p, "}");
  tfcl_print_line(p, "if (task == 2 * tasks - 1) atomic_xchg(tfcl_task_counter, 0);");
}

static void print_header(tfcl_printer *p, const launch *l) {
  const tfcl_printed *first = l->parts->printed;
  const int64_t *group = first->grid.group;
  tfcl_appendf(&p->out, "__kernel");
  if (!first->any_group)
    tfcl_appendf(&p->out, " __attribute__((reqd_work_group_size(%d, %d, %d)))", (int)group[0],
                 (int)group[1], (int)group[2]);
  if (first->attribute) tfcl_appendf(&p->out, " %s", first->attribute);
  tfcl_appendf(&p->out, "\nvoid %s(", l->name);
  for (int i = 0; i < l->operands; i++) tfcl_appendf(&p->out, "__global char *tfcl_memory%d, ", i);
  tfcl_appendf(&p->out, "%s_args tfcl_args%s) {\n", l->name,
               first->in_tasks ? ", __global uint *tfcl_task_counter" : "");
}

static const char *source_text(tfcl_arena *arena, const launch *l) {
  tfcl_printer printer = {arena, .out = {.arena = arena}}, *p = &printer;
  const tfcl_printed *first = l->parts->printed;
  int64_t local_bytes = 0;
  print_definitions(p, l);
  for (int i = 0; i < l->count; i++) {
    local_bytes = tfcl_max_i64(local_bytes, l->parts[i].printed->local_bytes);
    if (first->in_tasks) define_task(p, l, i);
  }
  print_header(p, l);
  p->indent++;
  if (local_bytes)
    tfcl_print_line(p, "__local char scratch[%d] __attribute__((aligned(64)));", (int)local_bytes);
  for (int i = 0; i < first->operands.count && !first->in_tasks && !first->user_kernel; i++)
    tfcl_print_line(p, "%sp%d = %s;", pointer_type(p, l->parts, i), i,
                    pointer_text(p, l->parts, i));
  if (first->in_tasks) print_task_loop(p, l);
  tfcl_appendf(&p->out, "%s}\n", first->in_tasks ? "" : first->statements);
  return p->out.data;
}

tfcl_kernel_source tfcl_print_source(tfcl_arena *arena, const tfcl_target *target,
                                     const tfcl_launch_part *parts, int count, int operands) {
  launch l = {target, parts, count, operands, ""};
  const char *text = source_text(arena, &l);
  tfcl_fingerprint hash = tfcl_fingerprint_of(text, strlen(text));
  l.name = tfcl_format(arena, "k%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
  return (tfcl_kernel_source){l.name, source_text(arena, &l), .custom = parts->printed->custom};
}
