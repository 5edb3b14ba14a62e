// statements.c: prints a kernel's live nodes in order. Names and arguments are numbered as they are
// printed, so the text does not depend on dead nodes, of which there are fewer when sizes are
// equal.
#include "compiler/print/printer.h"

// Starts text for drivers that compile straight to a CPU's instructions, and so take GNU C.
#define IF_HOST_CPU "#if defined(__x86_64__) || defined(__aarch64__)\n"

static void add_use(tfcl_printer *p, tfcl_expr x, tfcl_expr user) {
  p->user[x->id] = user;
  if (p->uses[x->id]++) return;
  for (int i = 0; i < x->count; i++) add_use(p, x->in[i], x);
  tfcl_expr block = x->kind >= TFCL_K_FOR ? x->parent : x->block;
  if (block != p->k->root) add_use(p, block, x);
}

// Those that stand for a name or a literal.
static bool is_atom(tfcl_expr x) {
  return x->kind <= TFCL_K_GROUP || x->kind == TFCL_K_EXTRACT ||
         (x->kind == TFCL_K_PACK && x->count == 1) ||
         (x->kind == TFCL_K_BUFFER && x->space == TFCL_GLOBAL);
}

// Whether to write `x` inside its one user. `next` is the node that is printed after it, or null.
static bool can_inline(const tfcl_printer *p, tfcl_expr x, tfcl_expr next) {
  tfcl_expr user = p->user[x->id];
  if (x->kind <= TFCL_K_BUFFER || p->uses[x->id] != 1 || x->name) return false;
  bool addresses = user->kind == TFCL_K_LOAD || user->kind == TFCL_K_STORE ||
                   user->kind == TFCL_K_OFFSET || user->kind == TFCL_K_PREFETCH;
  if (x->kind == TFCL_K_SUM && addresses && user->in[1] == x)
    return x->width == 1 && user->block == x->block;
  if (user != next || x->kind >= TFCL_K_SET || x->kind == TFCL_K_OFFSET) return false;
  if (x->kind == TFCL_K_GET) return user->kind != TFCL_K_FOR && user->kind != TFCL_K_SUM;
  bool statement =
      user->kind == TFCL_K_VARIABLE || (user->kind >= TFCL_K_SET && user->kind != TFCL_K_FOR);
  return statement && x == user->in[user->count - 1];
}

static void choose_inlined(tfcl_printer *p, tfcl_expr block) {
  tfcl_expr next = NULL;
  for (int i = block->body.count - 1; i >= 0; i--) {
    tfcl_expr x = block->body.at[i];
    if (!p->uses[x->id]) continue;
    p->inlined[x->id] = is_atom(x) || can_inline(p, x, next);
    if (!is_atom(x) && !(p->inlined[x->id] && x->kind == TFCL_K_SUM)) next = x;
  }
}

static const char *new_name(tfcl_printer *p, tfcl_expr x) {
  const char *hint = x->kind == TFCL_K_ITEM ? "item" : x->name;
  return p->names[x->id] = TEXT("%s%d", hint ? hint : "v", p->name_count++);
}

static void declare(tfcl_printer *p, tfcl_expr x) {
  if (x->kind == TFCL_K_BUFFER && x->space == TFCL_PRIVATE) {
    tfcl_print_line(p, "%s %s[%d] __attribute__((aligned(%d)));", tfcl_memory_type(p, x->dtype, 1),
                    new_name(p, x), (int)x->imm, (int)x->multiple * tfcl_dtype_size(x->dtype));
    return;
  }
  const char *text = tfcl_definition_text(p, x), *type = tfcl_value_type(p, x->dtype, x->width);
  if (x->space)
    tfcl_print_line(p, "%s%s = %s;", tfcl_pointer_type(p, x), new_name(p, x), text);
  else
    tfcl_print_line(p, "%s%s %s = %s;", x->kind == TFCL_K_VARIABLE ? "" : "const ", type,
                    new_name(p, x), text);
}

static void open_loop(tfcl_printer *p, tfcl_expr x) {
  const char *from = tfcl_value_text(p, x->in[0]), *to = tfcl_value_text(p, x->in[1]);
  const char *step = tfcl_value_text(p, x->in[2]), *name = new_name(p, x);
  // Intel's compiler loses some hints, and would unroll until it spills. It cannot know this 1.
  if (x->imm == TFCL_NO_UNROLL && tfcl_on_intel(p->k->target))
    step = TEXT("%s * (int)get_num_groups(1)", step);
  if (x->imm == TFCL_SCALAR_LOOP)
    tfcl_print_line(p, "#pragma clang loop vectorize(disable) unroll(disable)");
  else if (x->imm)
    tfcl_print_line(p, "#pragma unroll%s",
                    x->imm == TFCL_FULL_UNROLL ? "" : TEXT(" %d", (int)x->imm));
  tfcl_print_line(p, "for (%s %s = %s; %s < %s; %s += %s) {", tfcl_value_type(p, x->dtype, 1), name,
                  from, name, to, name, step);
}

// OpenCL's own prefetch() does nothing on PoCL.
static void print_prefetch(tfcl_printer *p, const char *pointer, const char *index) {
  static const char macro[] = IF_HOST_CPU
      "#define TFCL_PREFETCH(address) __builtin_prefetch((void *)(ulong)(address), 0, 2)\n"
      "#else\n#define TFCL_PREFETCH(address)\n#endif\n";
  tfcl_use_library(p, macro, 1);
  tfcl_print_line(p, "TFCL_PREFETCH(&%s[%s]);", pointer, index);
}

static void print_node(tfcl_printer *p, tfcl_expr x) {
  const char *first = x->kind >= TFCL_K_SET && x->count ? tfcl_value_text(p, x->in[0]) : "";
  switch (x->kind) {
    case TFCL_K_SET: tfcl_print_line(p, "%s = %s;", first, tfcl_value_text(p, x->in[1])); break;
    case TFCL_K_STORE: tfcl_print_line(p, "%s", tfcl_store_text(p, x)); break;
    case TFCL_K_ATOMIC_ADD: {
      const char *index = tfcl_value_text(p, x->in[1]);
      tfcl_print_line(p, "atomic_add(&%s[%s], %s);", first, index, tfcl_value_text(p, x->in[2]));
      break;
    }
    case TFCL_K_PREFETCH: print_prefetch(p, first, tfcl_value_text(p, x->in[1])); break;
    case TFCL_K_BARRIER:
      tfcl_print_line(p, "barrier(CLK_LOCAL_MEM_FENCE%s);",
                      x->imm ? " | CLK_GLOBAL_MEM_FENCE" : "");
      break;
    case TFCL_K_BREAK: tfcl_print_line(p, "if (%s) break;", first); break;
    case TFCL_K_FOR: open_loop(p, x); break;
    case TFCL_K_IF: tfcl_print_line(p, "if (%s) {", first); break;
    default: declare(p, x);
  }
}

// LLVM would merge the branch's end with what follows it, or with another branch's. If the kernel
// has a barrier under a condition, PoCL then lets one work-item decide the last `if` for all.
void tfcl_end_uniform_branch(tfcl_printer *p) {
  tfcl_appendf(&p->out, IF_HOST_CPU "  __asm__ volatile(\"\");\n#endif\n");
}

static void print_body(tfcl_printer *p, tfcl_expr block) {
  choose_inlined(p, block);
  for (int i = 0; i < block->body.count; i++) {
    tfcl_expr x = block->body.at[i];
    if (!p->uses[x->id] || p->inlined[x->id]) continue;
    print_node(p, x);
    if (x->kind < TFCL_K_FOR) continue;
    p->indent++;
    print_body(p, x);
    if (x->kind == TFCL_K_IF && x->collective) tfcl_end_uniform_branch(p);
    p->indent--;
    tfcl_print_line(p, "}");
  }
}

tfcl_status tfcl_print_kernel(tfcl_arena *arena, const tfcl_kernel_builder *k, tfcl_printed *out) {
  const char *error = tfcl_k_verify(k);
  if (error) return tfcl_error(TFCL_INTERNAL, "the compiler made an invalid kernel: %s", error);
  tfcl_printer p = tfcl_new_printer(k, out);
  int count = k->nodes.count;
  p.names = TFCL_NEW(k->arena, const char *, count), p.user = TFCL_NEW(k->arena, tfcl_expr, count);
  p.uses = TFCL_NEW(k->arena, int, count), p.inlined = TFCL_NEW(k->arena, bool, count);
  for (int i = 0; i < count; i++)
    if (k->nodes.at[i]->kind >= TFCL_K_SET && k->nodes.at[i]->kind < TFCL_K_FOR)
      add_use(&p, k->nodes.at[i], k->nodes.at[i]);
  out->in_tasks = tfcl_on_cpu(k->target);
  out->grid = (tfcl_grid){{k->groups * k->group_size, 1, 1}, {k->group_size, 1, 1}};
  if (k->launch_items && out->grid.items[0] > tfcl_max_i64(k->launch_items, k->group_size)) {
    out->launch_groups = tfcl_max_i64(k->launch_items / k->group_size, 1);
    for (int i = 0; i < 2; i++) TFCL_PUSH(k->arena, out->words, 0);
  }
  print_body(&p, k->root);
  tfcl_finish_printing(&p, arena);
  return TFCL_OK;
}
