// signature.c: wraps printed statements in a function, and names that by a hash.
#include <inttypes.h>
#include <string.h>

#include "compiler/print/printer.h"

typedef struct {
  const tfcl_target *target;
  const tfcl_launch_part *parts;
  int count, operands;
  bool persistent;
  const char *name;
  int64_t local_bytes;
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
  bool counter = l->persistent;
  for (int i = 0; i < l->count; i++) counter = counter || l->parts[i].printed->takes_counter;
  tfcl_print_line(p, "typedef struct { ulong offset[%d]; %s%s} %s_args;", l->operands,
                  l->persistent ? "long counter, iterations; "
                  : counter     ? "long counter; "
                                : "",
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

static bool reads_arguments(const tfcl_printed *printed) {
  return printed->words.count || printed->takes_counter;
}

// PoCL crashes if such a function is static. Without min_vector_width, Clang uses half of AVX-512's
// width.
static void define_task(tfcl_printer *p, const launch *l, int index) {
  const tfcl_printed *printed = l->parts[index].printed;
  tfcl_appendf(&p->out,
               "__attribute__((noinline, min_vector_width(%d)))\nvoid %s_%d(const int task",
               32 * l->target->vector_width, l->name, index);
  for (int i = 0; i < printed->operands.count; i++)
    tfcl_appendf(&p->out, ", %sp%d", pointer_type(p, &l->parts[index], i), i);
  if (printed->local_bytes) tfcl_appendf(&p->out, ", __local char *scratch");
  if (reads_arguments(printed)) tfcl_appendf(&p->out, ", %s_args tfcl_args", l->name);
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
  const char *arguments = l->persistent ? ", current" : ", tfcl_args";
  tfcl_appendf(&p->out, "%s%s);\n", part->printed->local_bytes ? ", scratch" : "",
               reads_arguments(part->printed) ? arguments : "");
}

// Dynamic scheduling of a launch's tasks over a CPU's cores. A driver hands out work-groups in
// large batches, so a core that is slow or starts late would delay the launch. There is a
// work-group per task, and each takes tasks from a counter until none is left. That makes twice as
// many increments as tasks, and the last one resets the counter for the next launch.
static void print_task_loop(tfcl_printer *p, const launch *l) {
  tfcl_print_line(p, "uint task;");
  tfcl_print_line(p, "while ((task = atomic_inc(tfcl_task_counter)) < groups) {");
  for (int i = 0; i < l->count; i++) call_task(p, l, i);
  tfcl_print_line(p, "}");
  tfcl_print_line(p, "if (task == 2 * groups - 1) atomic_xchg(tfcl_task_counter, 0);");
}

// A persistent kernel's tasks depend on earlier ones, so a second counter says how many have ended.
// A work-group takes a task only once it can start, and leaves if it has waited long: whichever has
// the awaited task goes on alone. So none needs another to make progress, and a core that the
// system takes away delays at most one task. The last work-group to leave resets the counters.
static void print_persistent_loop(tfcl_printer *p, const launch *l) {
  enum { MAX_SPINS = 1 << 16 };
  const tfcl_launch_part *last = &l->parts[l->count - 1];
  int tasks = (int)(last->first_task + last->printed->grid.items[0]);
  tfcl_print_line(p, "volatile __global uint *taken = tfcl_task_counter, *ended = taken + %d;",
                  TFCL_TASK_COUNTER_SPACING);
  tfcl_print_line(p, "volatile __global uint *left = ended + %d;", TFCL_TASK_COUNTER_SPACING);
  tfcl_print_line(p, "%s_args current = tfcl_args;", l->name);
  tfcl_print_line(p, "uint next, spins = 0;");
  tfcl_print_line(p, "while (spins < %d && (next = *taken) < %d * tfcl_args.iterations) {",
                  MAX_SPINS, tasks);
  p->indent++;
  tfcl_print_line(p, "const uint task = next %% %d;", tasks);
  tfcl_print_line(p, "uint awaited = 0;");
  for (int i = 1; i < l->count; i++)
    if (l->parts[i].awaited == l->parts[i].first_task)
      tfcl_print_line(p, "if (task >= %d) awaited = %d;", (int)l->parts[i].awaited,
                      (int)l->parts[i].awaited);
  tfcl_print_line(p, "while (*ended < next - task + awaited && spins < %d) spins++;", MAX_SPINS);
  tfcl_print_line(p, "if (spins == %d || atomic_cmpxchg(taken, next, next + 1) != next) continue;",
                  MAX_SPINS);
  tfcl_print_line(p, "current.counter = tfcl_args.counter + next / %d;", tasks);
  tfcl_print_line(p, "mem_fence(CLK_GLOBAL_MEM_FENCE);");
  for (int i = 0; i < l->count; i++) call_task(p, l, i);
  tfcl_print_line(p, "mem_fence(CLK_GLOBAL_MEM_FENCE);");
  tfcl_print_line(p, "atomic_inc(ended), spins = 0;");
  p->indent--;
  tfcl_print_line(p, "}");
  tfcl_print_line(p, "if (atomic_inc(left) == groups - 1) *taken = *ended = *left = 0;");
}

static void print_kernel_body(tfcl_printer *p, const tfcl_launch_part *part) {
  const tfcl_printed *printed = part->printed;
  if (!printed->user_kernel) {
    tfcl_print_line(p, "const int group = get_group_id(0)%s;",
                    part->first_task ? TEXT(" - %d", (int)part->first_task) : "");
    for (int i = 0; i < printed->operands.count; i++)
      tfcl_print_line(p, "%sp%d = %s;", pointer_type(p, part, i), i, pointer_text(p, part, i));
  }
  tfcl_appendf(&p->out, "%s", printed->statements);
}

// Each range of work-groups runs its own kernel, or a single one several in turn. One chain of
// alternatives keeps PoCL from replicating the code after each barrier.
static void print_group_ranges(tfcl_printer *p, const launch *l) {
  for (int i = 0, end = 0; i < l->count; i++) {
    const tfcl_launch_part *leader = &l->parts[i];
    if (leader->first_task < end) continue;
    end += (int)(leader->printed->grid.items[0] / leader->printed->grid.group[0]);
    tfcl_print_line(p, "%sif (get_group_id(0) < %d) {", i ? "} else " : "", end);
    for (const tfcl_launch_part *part = leader; part < l->parts + l->count; part++) {
      if (part->first_task != leader->first_task) continue;
      if (part != leader)
        tfcl_print_line(p, "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);");
      tfcl_print_line(p, "{");
      print_kernel_body(p, part);
      tfcl_print_line(p, "}");
    }
    tfcl_end_uniform_branch(p);
  }
  tfcl_print_line(p, "}");
}

static void print_header(tfcl_printer *p, const launch *l) {
  const tfcl_printed *first = l->parts->printed;
  const int64_t *group = first->grid.group;
  tfcl_appendf(&p->out, "__kernel");
  if (!first->any_group)
    tfcl_appendf(&p->out, " __attribute__((reqd_work_group_size(%d, %d, %d)))", (int)group[0],
                 (int)group[1], (int)group[2]);
  const char *attribute = NULL;
  for (int i = 0; i < l->count && !attribute; i++) attribute = l->parts[i].printed->attribute;
  if (attribute) tfcl_appendf(&p->out, " %s", attribute);
  tfcl_appendf(&p->out, "\nvoid %s(", l->name);
  for (int i = 0; i < l->operands; i++) tfcl_appendf(&p->out, "__global char *tfcl_memory%d, ", i);
  tfcl_appendf(&p->out, "%s_args tfcl_args) {\n", l->name);
}

// What dispatcher.c calls. PoCL would compile three copies of it if it were inlined there.
static void print_dispatched(tfcl_printer *p, const launch *l) {
  for (int i = 0; i < l->count; i++) define_task(p, l, i);
  tfcl_appendf(&p->out,
               "__attribute__((noinline))\nvoid %s(const ulong *tfcl_block, "
               "__global uint *tfcl_task_counter, const uint groups, __local char *scratch",
               l->name);
  for (int i = 0; i < l->operands; i++) tfcl_appendf(&p->out, ", __global char *tfcl_memory%d", i);
  // The size is part of the text, and so of the name.
  tfcl_appendf(&p->out, ") {  // With %d bytes of scratch.\n", (int)l->local_bytes);
  p->indent++;
  tfcl_print_line(p, "const %s_args tfcl_args = *(const %s_args *)tfcl_block;", l->name, l->name);
  (l->persistent ? print_persistent_loop : print_task_loop)(p, l);
}

static void print_kernel(tfcl_printer *p, const launch *l) {
  print_header(p, l);
  p->indent++;
  if (l->local_bytes)
    tfcl_print_line(p, "__local char scratch[%d] __attribute__((aligned(64)));",
                    (int)l->local_bytes);
  if (l->count > 1)
    print_group_ranges(p, l);
  else
    print_kernel_body(p, l->parts);
}

static const char *source_text(tfcl_arena *arena, const launch *l) {
  tfcl_printer printer = {arena, .out = {.arena = arena}}, *p = &printer;
  print_definitions(p, l);
  (l->parts->printed->in_tasks ? print_dispatched : print_kernel)(p, l);
  tfcl_appendf(&p->out, "}\n");
  return p->out.data;
}

tfcl_kernel_source tfcl_print_source(tfcl_arena *arena, const tfcl_target *target,
                                     const tfcl_launch_part *parts, int count, int operands,
                                     bool persistent) {
  launch l = {target, parts, count, operands, persistent, ""};
  for (int i = 0; i < count; i++)
    l.local_bytes = tfcl_max_i64(l.local_bytes, parts[i].printed->local_bytes);
  const char *text = source_text(arena, &l);
  tfcl_fingerprint hash = tfcl_fingerprint_of(text, strlen(text));
  l.name = tfcl_format(arena, "k%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
  return (tfcl_kernel_source){l.name,
                              source_text(arena, &l),
                              .custom = parts->printed->custom,
                              .selector = parts->printed->in_tasks ? hash.low | 1 : 0,
                              .operands = operands,
                              .local_bytes = l.local_bytes};
}
