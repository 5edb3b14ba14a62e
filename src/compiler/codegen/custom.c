// custom.c: wraps a user's source. Elementwise source becomes a scalar function that a fused kernel
// calls for each lane; kernel source becomes the kernel's body. A `#line` before the user's text
// makes the driver's messages count lines from its start.
#include <inttypes.h>
#include <string.h>

#include "compiler/codegen/emit.h"
#include "ir/scalar.h"

extern const char tfcl_atomic_cl[];

static const char *scalar_type(tfcl_dtype dtype) {
  return dtype == TFCL_BOOL ? "bool" : tfcl_memory_type(dtype);
}

// `end` follows the text: a body gets a semicolon there, so the user may omit the last one.
static void write_verbatim(tfcl_strbuf *out, const char *name, const char *text, const char *end) {
  tfcl_appendf(out, "#line 1 \"%s\"\n%s\n%s\n#line 1 \"generated\"\n", name, text, end);
}

static void write_header(tfcl_emitter *e, const tfcl_custom *custom) {
  tfcl_strbuf header = {.arena = e->arena};
  if (!custom->header) return;
  write_verbatim(&header, tfcl_format(e->arena, "%s.header", custom->name), custom->header, "");
  // Two ops in one kernel may share a header.
  if (!strstr(tfcl_string(&e->preamble), strchr(header.data, '\n')))
    tfcl_appendf(&e->preamble, "%s", header.data);
}

static void write_types(tfcl_strbuf *out, const tfcl_custom *custom,
                        const char *(*type)(tfcl_dtype)) {
  for (int i = 0; i < custom->templates.count; i++)
    tfcl_appendf(out, "typedef %s %s;\n", type(custom->templates.at[i].dtype),
                 custom->templates.at[i].name);
}

static bool fits_in_int(const tfcl_attribute *value) {
  bool fits = value->integer == (int32_t)value->integer;
  for (int i = 0; i < value->count; i++) fits &= value->integers[i] == (int32_t)value->integers[i];
  return fits;
}

// A `float` attribute is a double if an input is. An `int` is an enumerator, so it can size arrays.
static void write_attribute(tfcl_emitter *e, tfcl_strbuf *out, const tfcl_custom *custom,
                            const tfcl_declaration *d) {
  bool real = tfcl_equal(d->type, "float");
  tfcl_dtype dtype = real ? TFCL_F32 : fits_in_int(&d->value) ? TFCL_I32 : TFCL_I64;
  for (int k = 0; k < custom->inputs.count; k++)
    if (real && custom->inputs.at[k].dtype == TFCL_F64) dtype = TFCL_F64;
  int64_t count = d->is_list ? d->value.count : 1;
  const int64_t *integers = d->is_list ? d->value.integers : &d->value.integer;
  const double *reals = d->is_list ? d->value.reals : &d->value.real;
  tfcl_strbuf values = {.arena = e->arena};
  for (int i = 0; i < count; i++)
    tfcl_appendf(&values, "%s%s", i ? ", " : "",
                 real ? tfcl_constant_text(e, dtype, tfcl_scalar_of(dtype, reals[i]), false)
                      : tfcl_number_text(e, integers[i]));
  if (d->is_list)
    tfcl_appendf(out, "const %s %s[] = {%s};\nenum { %s_size = %" PRId64 " };\n",
                 scalar_type(dtype), d->name, count ? values.data : "0", d->name, count);
  else if (dtype == TFCL_I32)
    tfcl_appendf(out, "enum { %s = %s };\n", d->name, values.data);
  else
    tfcl_appendf(out, "const %s %s = %s;\n", scalar_type(dtype), d->name, values.data);
}

static void write_body(tfcl_emitter *e, tfcl_strbuf *out, const tfcl_custom *custom,
                       const tfcl_configuration *configuration) {
  for (int i = 0; i < configuration->attributes.count; i++)
    write_attribute(e, out, custom, &configuration->attributes.at[i]);
  write_verbatim(out, custom->name, custom->body, ";");
}

static void write_function(tfcl_emitter *e, tfcl_value x, int number) {
  const tfcl_custom *custom = x->custom.source;
  const tfcl_declarations *inputs = &custom->inputs, *outputs = tfcl_outputs_of(custom);
  tfcl_strbuf *out = &e->preamble;
  write_header(e, custom);
  tfcl_appendf(out, "static inline %s tfcl_custom%d(", scalar_type(x->dtype), number);
  for (int k = 0; k < inputs->count; k++)
    tfcl_appendf(out, "%s%s %s", k ? ", " : "", scalar_type(inputs->at[k].dtype),
                 inputs->at[k].name);
  tfcl_appendf(out, ") {\n");
  write_types(out, custom, scalar_type);
  for (int k = 0; k < outputs->count; k++)
    tfcl_appendf(out, "%s %s = 0;\n", scalar_type(outputs->at[k].dtype), outputs->at[k].name);
  write_body(e, out, custom, &custom->configurations.at[0]);
  tfcl_appendf(out, "return %s;\n}\n", outputs->at[x->custom.output].name);
}

const char *tfcl_custom_text(tfcl_emitter *e, tfcl_value x, int width, const char *const *in,
                             uint32_t vectors) {
  int count = e->customs.count, number = tfcl_ints_add(e->arena, &e->customs, (int)x->id);
  if (number == count) write_function(e, x, number);
  tfcl_strbuf text = {.arena = e->arena};
  tfcl_appendf(&text, "(%s)(", tfcl_cl_type(e, x->dtype, width));
  for (int lane = 0; lane < width; lane++) {
    tfcl_appendf(&text, "%s%stfcl_custom%d(", lane ? ", " : "",
                 width > 1 && x->dtype == TFCL_BOOL ? "-" : "", number);
    for (int k = 0; k < tfcl_operands(x); k++)
      tfcl_appendf(&text, "%s%s%s", k ? ", " : "", in[k],
                   tfcl_has_bit(vectors, k) ? tfcl_format(e->arena, ".s%x", lane) : "");
    tfcl_appendf(&text, ")");
  }
  tfcl_appendf(&text, ")");
  return text.data;
}

static void declare_buffer(tfcl_emitter *e, const tfcl_declaration *d, int operand,
                           const char *access, int64_t margin) {
  const char *type = tfcl_memory_type(d->dtype);
  tfcl_emit_line(e,
                 "__global %s%s *%s = (__global %s *)(tfcl_memory%d + tfcl_args.offset[%d]) + %d;",
                 access, type, d->name, type, operand, operand, (int)margin);
  tfcl_strbuf sizes = {.arena = e->arena};
  for (int axis = 0; axis < d->shape.rank; axis++)
    tfcl_appendf(&sizes, "%s%s", axis ? ", " : "", tfcl_size_text(e, d->shape.dims[axis]));
  tfcl_emit_line(e, "const int %s_shape[] = {%s}, %s_size = %s;", d->name,
                 d->shape.rank ? sizes.data : "1", d->name,
                 tfcl_size_text(e, tfcl_elements(&d->shape)));
  tfcl_emit_line(e, "enum { %s_rank = %d };", d->name, (int)d->shape.rank);
}

// Chooses a work-group size. Excess work-items exit, and get_global_size() does not count them.
static void choose_group(tfcl_emitter *e) {
  enum { GROUPS_PER_UNIT = 4, GPU_LANES = 64 };
  const char *items[3];
  int64_t size_left = e->target->max_group_size,
          items_total =
              tfcl_elements(&TFCL_SHAPE(e->grid.items[0], e->grid.items[1], e->grid.items[2]));
  int64_t min_size = tfcl_on_cpu(e->target) ? 1 : GPU_LANES;
  while (size_left > min_size &&
         items_total / size_left < (int64_t)GROUPS_PER_UNIT * e->target->compute_units)
    size_left /= 2;
  for (int d = 0; d < 3; size_left /= e->grid.group[d++]) {
    e->grid.group[d] = 1;
    while (e->grid.group[d] < tfcl_min_i64(size_left, e->grid.items[d])) e->grid.group[d] *= 2;
    items[d] = tfcl_size_text(e, e->grid.items[d]);
    tfcl_emit_line(e, "if (get_global_id(%d) >= %s) return;", d, items[d]);
  }
  tfcl_appendf(e->out, "#undef get_global_size\n");
  tfcl_appendf(e->out,
               "#define get_global_size(d) ((size_t)((d) == 0 ? %s : (d) == 1 ? %s : %s))\n",
               items[0], items[1], items[2]);
  e->needs.any_group = !e->nest->static_shapes;
}

static void add_fills(tfcl_emitter *e, tfcl_value buffer, const tfcl_declaration *d, int operand,
                      int64_t margin) {
  int64_t size = tfcl_dtype_size(d->dtype), bytes = tfcl_bytes(d->dtype, &d->shape);
  if (margin)
    TFCL_PUSH(e->arena, e->fills,
              (tfcl_operand_fill){operand, TFCL_MARGIN_BYTE, 0, size * tfcl_size(buffer)});
  if (margin || d->zeroed)
    TFCL_PUSH(e->arena, e->fills,
              (tfcl_operand_fill){operand, d->zeroed ? 0 : 0xFF, size * margin, bytes});
}

void tfcl_schedule_custom(tfcl_emitter *e, const tfcl_unit *unit, tfcl_value x, int configuration) {
  const tfcl_custom *custom = x->custom.source;
  const tfcl_configuration *chosen = &custom->configurations.at[configuration];
  if (strstr(custom->body, "tfcl_atomic_add") ||
      (custom->header && strstr(custom->header, "tfcl_atomic_add")))
    tfcl_appendf(&e->preamble, "%s", tfcl_atomic_cl);
  write_types(&e->preamble, custom, tfcl_memory_type);
  write_header(e, custom);
  e->grid = chosen->grid;
  if (!e->grid.group[0]) choose_group(e);
  for (int k = 0; k < custom->inputs.count; k++)
    declare_buffer(e, &custom->inputs.at[k], k, "const ", 0);
  for (int k = 0; k < chosen->outputs.count; k++) {
    int operand = custom->inputs.count + k;
    declare_buffer(e, &chosen->outputs.at[k], operand, "", custom->margin);
    add_fills(e, unit->graph.nodes.at[x->id + 1 + k], &chosen->outputs.at[k], operand,
              custom->margin);
  }
  write_body(e, e->out, custom, chosen);
}
