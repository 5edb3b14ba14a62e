// emit.c: the text of a kernel: lines, sizes, templates, and the signature around them.
#include "compiler/emit.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { LABELS_SHOWN = 8 };

TFCL_PRINTF(3, 0)
static void write_line(tfcl_emitter *e, const char *ending, const char *format, va_list args) {
  tfcl_print(e->out, "%*s", 2 * e->depth, "");
  tfcl_vprint(e->out, format, args);
  tfcl_print(e->out, "%s\n", ending);
}

void tfcl_line(tfcl_emitter *e, const char *format, ...) {
  va_list args;
  va_start(args, format);
  write_line(e, "", format, args);
  va_end(args);
}

void tfcl_open(tfcl_emitter *e, const char *format, ...) {
  va_list args;
  va_start(args, format);
  write_line(e, " {", format, args);
  va_end(args);
  e->depth++;
  TFCL_PUSH(e->arena, e->named, -1);
}

static void leave_scope(tfcl_emitter *e) {
  while (e->named.at[--e->named.count] >= 0) e->names[e->named.at[e->named.count]] = NULL;
}

void tfcl_close(tfcl_emitter *e) {
  leave_scope(e);
  e->depth--;
  tfcl_line(e, "}");
}

void tfcl_lines(tfcl_emitter *e, const char *text) {
  for (size_t length; *text; text += length + (text[length] == '\n')) {
    length = strcspn(text, "\n");
    if (length) tfcl_line(e, "%.*s", (int)length, text);
  }
}

const char *tfcl_capture(tfcl_emitter *e, void (*write)(tfcl_emitter *, const void *),
                         const void *context) {
  tfcl_text captured = {.arena = e->arena}, *out = e->out;
  int depth = e->depth;
  e->out = &captured, e->depth = 0;
  TFCL_PUSH(e->arena, e->named, -1);
  write(e, context);
  leave_scope(e);
  e->out = out, e->depth = depth;
  return tfcl_string(&captured);
}

// Appends a binding's text, with its later lines indented like the first.
static void append_binding(tfcl_text *out, const char *text, int indent) {
  for (size_t length; *text; text += length + (text[length] == '\n')) {
    length = strcspn(text, "\n");
    tfcl_append(out, text, length);
    if (text[length] && text[length + 1]) tfcl_print(out, "\n%*s", indent, "");
  }
}

static void expand_line(tfcl_text *out, const char *at, const tfcl_binding *bindings) {
  int indent = (int)strspn(at, " ");
  while (*at && *at != '\n') {
    size_t length = strcspn(at, "$\n");
    tfcl_append(out, at, length);
    at += length;
    if (*at != '$') break;
    const char *name = ++at;
    while (isupper(*at) || (*at == '_' && isupper(at[1]))) at++;
    const tfcl_binding *binding = bindings;
    while (binding->name &&
           (strncmp(binding->name, name, at - name) != 0 || binding->name[at - name]))
      binding++;
    if (!binding->name) continue;  // The driver will refuse the hole.
    append_binding(out, binding->text, indent);
    if (*at == ';' && strchr(binding->text, '\n')) at++;  // Statements bring their own.
  }
}

const char *tfcl_expand(tfcl_emitter *e, const char *template, const tfcl_binding *bindings) {
  tfcl_text out = {.arena = e->arena};
  for (size_t length; *template; template += length + (template[length] == '\n')) {
    length = strcspn(template, "\n");
    if (tfcl_starts_with(template + strspn(template, " "), "//")) continue;
    expand_line(&out, template, bindings);
    if (template[length]) tfcl_print(&out, "\n");
  }
  return tfcl_string(&out);
}

const char *tfcl_number_text(tfcl_emitter *e, int64_t number) {
  return tfcl_format(e->arena, "%" PRId64, number);
}

// When the arguments are full, the remaining sizes are literals: right, but a compile per size.
static bool has_room_for(const tfcl_emitter *e, int words) {
  int bytes = 16 * e->body->operands.count + 4 * (e->words.count + words + 1);
  return !e->body->literal && bytes <= TFCL_ARGUMENT_BYTES - 64;
}

const char *tfcl_size_text(tfcl_emitter *e, int64_t size) {
  if (!has_room_for(e, 1)) return tfcl_number_text(e, (int32_t)size);
  return tfcl_format(e->arena, "tfcl_args.word[%d]", TFCL_PUSH(e->arena, e->words, (int32_t)size));
}

const char *tfcl_constant_text(tfcl_emitter *e, tfcl_dtype dtype, tfcl_scalar value, bool as_size) {
  const char *type = tfcl_type(e, dtype, 1);
  bool wide = tfcl_dtype_size(dtype) == 8, real = tfcl_is(dtype, TFCL_FLOATS & ~TFCL_HALVES);
  uint64_t bits = 0;
  tfcl_store_scalar(dtype, &bits, 0, value);
  const char *word = tfcl_format(e->arena, "0x%" PRIx64 "U%s", bits, wide ? "L" : "");
  if (as_size && has_room_for(e, 2)) {
    word = tfcl_size_text(e, (int32_t)bits);
    if (wide)
      word =
          tfcl_format(e->arena, "(int2)(%s, %s)", word, tfcl_size_text(e, (int32_t)(bits >> 32)));
  } else if (real && isfinite(value.f)) {
    int exponent;  // With no point in it, the text does not depend on the process's locale.
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(value.f), &exponent), 53);
    int zeros = digits ? __builtin_ctzll(digits) : 53;
    return tfcl_format(e->arena, "(%s0x%" PRIx64 "p%d%s)", signbit(value.f) ? "-" : "",
                       digits >> zeros, exponent - 53 + zeros, wide ? "" : "f");
  }
  return tfcl_format(e->arena, wide || real ? "as_%s(%s)" : "(%s)%s", type, word);
}

const char *tfcl_memory_type(tfcl_dtype dtype) {
  static const char *const names[TFCL_DTYPE_COUNT] = {
      [TFCL_BOOL] = "uchar", [TFCL_I8] = "char",    [TFCL_I16] = "short",   [TFCL_I32] = "int",
      [TFCL_I64] = "long",   [TFCL_U8] = "uchar",   [TFCL_U16] = "ushort",  [TFCL_U32] = "uint",
      [TFCL_U64] = "ulong",  [TFCL_F16] = "ushort", [TFCL_BF16] = "ushort", [TFCL_F32] = "float",
      [TFCL_F64] = "double",
  };
  return names[dtype];
}

const char *tfcl_width_suffix(tfcl_emitter *e, int width) {
  return width > 1 ? tfcl_number_text(e, width) : "";
}

const char *tfcl_type(tfcl_emitter *e, tfcl_dtype dtype, int width) {
  return tfcl_format(e->arena, "%s%s", tfcl_memory_type(dtype == TFCL_BOOL ? TFCL_I32 : dtype),
                     tfcl_width_suffix(e, width));
}

static bool fits_in_int(const tfcl_body *body) {
  for (tfcl_role role = 0; role < TFCL_ROLE_COUNT; role++)
    if (tfcl_role_extent(body, role) > TFCL_MAX_INDEX) return false;
  for (int i = 0; i < body->instrs.count; i++) {
    const tfcl_instr *instr = &body->instrs.at[i];
    if (instr->live && (instr->low < INT32_MIN || instr->high > INT32_MAX)) return false;
  }
  return true;
}

// Collects the ops that went into `x`, down to the tensors in memory.
static void find_origins(const tfcl_unit *unit, tfcl_value x, tfcl_map *seen, tfcl_text *label) {
  for (int k = 0; k < tfcl_operands(x); k++)
    if (!tfcl_is_in_memory(unit, x->in[k])) find_origins(unit, x->in[k], seen, label);
  const char *origin = unit->graph.origins.at[x->id];
  int known = (int)seen->count;
  // The views that an op puts on its result are read by others, but are no work of that op.
  bool idle =
      !tfcl_operands(x) || (tfcl_is_view(x->op) && origin == unit->graph.origins.at[x->in[0]->id]);
  if (!origin || (idle && !unit->facts[x->id].root)) return;
  if (tfcl_map_add(seen, origin, strlen(origin), known) < known) return;
  if (known <= LABELS_SHOWN)
    tfcl_print(label, "%s%s", known ? "+" : "", known < LABELS_SHOWN ? origin : "...");
}

static const char *label_of(const tfcl_unit *unit, const tfcl_group *group, tfcl_arena *arena) {
  tfcl_map seen = {.arena = arena};
  tfcl_text label = {.arena = arena};
  for (int i = 0; i < group->members.count; i++)
    find_origins(unit, unit->graph.nodes.at[group->members.at[i]], &seen, &label);
  tfcl_value last = unit->graph.nodes.at[group->members.at[group->members.count - 1]];
  if (last->op == TFCL_OUTPUT) last = unit->graph.nodes.at[group->members.at[1]];  // No scratch.
  tfcl_print(&label, " %s", tfcl_type_text(arena, last));
  return label.data;
}

// The whole kernel. A user's kernel names its own pointers.
static const char *wrap(tfcl_emitter *e, const tfcl_unit *unit, const char *name, bool pointers) {
  const tfcl_ints *operands = &e->body->operands;
  const int64_t *group = e->grid.group;
  tfcl_text out = {.arena = e->arena};
  // Fusing a multiply and an add at will could round two copies of one value differently.
  if (pointers) tfcl_print(&out, "#pragma OPENCL FP_CONTRACT OFF\n");
  for (int width = 1; width <= 16; width *= 2) {
    tfcl_binding suffix = {"N", tfcl_width_suffix(e, width)};
    if (e->math_widths & width) tfcl_print(&out, "%s", TFCL_EXPAND(e, tfcl_math_cl, suffix));
    if (e->half_widths & width) tfcl_print(&out, "%s", TFCL_EXPAND(e, tfcl_half_cl, suffix));
  }
  tfcl_print(&out, "%stypedef struct { ulong offset[%d]; ", tfcl_string(&e->preamble),
             operands->count);
  if (e->words.count) tfcl_print(&out, "int word[%d]; ", e->words.count);
  tfcl_print(&out, "} %s_args;\n__kernel", name);
  if (!e->any_group)
    tfcl_print(&out, " __attribute__((reqd_work_group_size(%d, %d, %d)))", (int)group[0],
               (int)group[1], (int)group[2]);
  tfcl_print(&out, "\nvoid %s(", name);
  for (int i = 0; i < operands->count; i++) tfcl_print(&out, "__global char *tfcl_memory%d, ", i);
  tfcl_print(&out, "%s_args tfcl_args) {\n", name);
  for (int i = 0; pointers && i < operands->count; i++) {
    const char *type = tfcl_memory_type(unit->graph.nodes.at[operands->at[i]]->dtype);
    tfcl_print(&out,
               "  __global %s *p%d = (__global %s *)(tfcl_memory%d + tfcl_args.offset[%d]);\n",
               type, i, type, i, i);
  }
  tfcl_print(&out, "%s}\n", tfcl_string(e->out));
  return out.data;
}

typedef struct {
  const tfcl_unit *unit;
  const tfcl_group *group;
  tfcl_value first;
  int configuration;
  tfcl_arena *plan_arena;
  tfcl_launch *launch;
  tfcl_source *source;
} request;

static int64_t effort_of(const tfcl_emitter *e, tfcl_value first) {
  enum { POINTS_PER_EFFORT = 2, PRODUCTS_PER_EFFORT = 40, UNKNOWN = INT32_MAX };
  if (first->op == TFCL_KERNEL) return UNKNOWN;
  if (tfcl_stands_alone(first))
    return tfcl_size(first) + tfcl_size(first->in[tfcl_operands(first) - 1]);
  tfcl_value x = e->body->fold;
  if (!x) return tfcl_size(first) / POINTS_PER_EFFORT;
  return tfcl_size(x) * tfcl_chunk_length(e->body) /
         (x->op == TFCL_DOT ? PRODUCTS_PER_EFFORT : POINTS_PER_EFFORT);
}

static void fill_launch(tfcl_emitter *e, const request *r) {
  if (e->words.count % 2) TFCL_PUSH(e->arena, e->words, 0);  // The struct has no hidden padding.
  bool whole = r->first->op == TFCL_KERNEL;
  if (!whole) e->grid = (tfcl_grid){{e->groups * e->group_size, 1, 1}, {e->group_size, 1, 1}};
  const char *text = wrap(e, r->unit, "", !whole);
  tfcl_fingerprint print = tfcl_fingerprint_of(text, strlen(text));
  tfcl_launch *launch = r->launch;
  tfcl_source *source = r->source;
  source->name = tfcl_format(r->unit->arena, "k%016" PRIx64 "%016" PRIx64, print.high, print.low);
  source->text = tfcl_format(r->unit->arena, "%s", wrap(e, r->unit, source->name, !whole));
  source->label = launch->label =
      tfcl_format(r->plan_arena, "%s", label_of(r->unit, r->group, e->arena));
  source->custom = whole || e->customs.count;
  launch->effort = effort_of(e, r->first);
  launch->grid = e->grid;
  for (int d = 0; d < 3; d++)
    launch->grid.items[d] = tfcl_round_up(e->grid.items[d], e->grid.group[d]);
  for (int i = 0; i < e->body->operands.count; i++)
    TFCL_PUSH(r->plan_arena, launch->operands, r->unit->facts[e->body->operands.at[i]].place);
  for (int i = 0; i < e->fills.count; i++) TFCL_PUSH(r->plan_arena, launch->fills, e->fills.at[i]);
  launch->words.at = tfcl_arena_copy(r->plan_arena, e->words.at, e->words.count * sizeof(int32_t));
  launch->words.count = e->words.count;
}

static tfcl_status emit(tfcl_arena *arena, void *context) {
  const request *r = context;
  tfcl_value first = r->first;
  const tfcl_ints *members = &r->group->members;
  // Templates gain nothing from literal sizes, and a sort's steps share one kernel without them.
  tfcl_body body = {.literal = first->op == TFCL_KERNEL && r->unit->literal};
  if (tfcl_stands_alone(first)) {
    for (int k = 0; k < tfcl_operands(first); k++)
      TFCL_PUSH(arena, body.operands, (int)tfcl_unshaped(first->in[k])->id);
    for (int i = first->op == TFCL_KERNEL; i < members->count; i++)
      TFCL_PUSH(arena, body.operands, members->at[i]);
  } else if (!tfcl_build_body(arena, r->unit, members, TFCL_STORE_NEEDED, &body) ||
             !fits_in_int(&body)) {
    return tfcl_error(TFCL_UNIMPLEMENTED, "%s has too many axes, or over %d elements to visit",
                      label_of(r->unit, r->group, arena), TFCL_MAX_INDEX);
  }

  tfcl_text statements = {.arena = arena};
  tfcl_emitter e = {arena, r->unit->target, &body, .out = &statements, .depth = 1, .width = 1};
  e.preamble.arena = arena;
  e.names = TFCL_NEW(arena, const char *, body.instrs.count);
  e.numbers = TFCL_NEW(arena, const char *, (size_t)body.instrs.count *(TFCL_MAX_TERMS + 1));
  if (first->op == TFCL_KERNEL)
    tfcl_schedule_custom(&e, r->unit, first, r->configuration);
  else if (tfcl_stands_alone(first))
    tfcl_schedule_alone(&e, r->unit, first);
  else if (e.target->schedule == TFCL_SCHEDULE_GPU)
    tfcl_schedule_gpu(&e);
  else if (first->op == TFCL_DOT)
    tfcl_schedule_cpu_dot(&e);
  else
    tfcl_schedule_cpu(&e);
  fill_launch(&e, r);
  return TFCL_OK;
}

tfcl_status tfcl_emit(const tfcl_unit *unit, const tfcl_group *group, tfcl_arena *plan_arena,
                      tfcl_plan *plan, tfcl_listing *listing) {
  tfcl_value first = unit->graph.nodes.at[group->members.at[0]];
  int count = first->op == TFCL_KERNEL ? first->custom.source->configurations.count : 1;
  for (int c = 0; c < count; c++) {
    tfcl_launch launch = {.rivals = c ? 0 : count - 1};
    tfcl_source source;
    if (launch.rivals)
      launch.tuning_key = tfcl_custom_fingerprint(unit->arena, first->custom.source, true);
    TFCL_PASS(tfcl_guard(emit, &(request){unit, group, first, c, plan_arena, &launch, &source}));
    TFCL_PUSH(plan_arena, plan->launches, launch);
    TFCL_PUSH(unit->arena, listing->sources, source);
  }
  return TFCL_OK;
}
