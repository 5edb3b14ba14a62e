// custom.c: wraps a user's source. Elementwise source becomes a scalar function that a fused kernel
// calls for each lane; kernel source becomes the kernel's body. A `#line` before the user's text
// makes the driver's messages count lines from its start.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "compiler/print/printer.h"
#include "ir/scalar.h"

extern const char tfcl_atomic_cl[], tfcl_generic_cl[];

static const char *scalar_type(tfcl_printer *p, tfcl_dtype dtype) {
  return dtype == TFCL_BOOL ? "bool" : tfcl_memory_type(p, dtype, 1);
}

// Sends calls of max, min and abs to generic.cl. A name that follows another word is being
// declared.
static const char *with_generic_calls(tfcl_printer *p, const char *text) {
  tfcl_strbuf out = {.arena = p->arena};
  bool declares = false;
  for (size_t length; *text; text += length) {
    for (length = 0; isalnum((unsigned char)text[length]) || text[length] == '_';) length++;
    const char *word = TEXT("%.*s", (int)length, text);
    if (!declares && tfcl_is_one_of(word, "max min abs") &&
        text[length + strspn(text + length, " \t")] == '(') {
      tfcl_use_library(p, tfcl_generic_cl, 1);
      tfcl_appendf(&out, "tfcl_");
    }
    if (length || (*text != ' ' && *text != '\t'))
      declares = length && !tfcl_is_one_of(word, "return else do");
    length += !length;
    tfcl_append(&out, text, length);
  }
  return tfcl_string(&out);
}

// `end` follows the text: a body gets a semicolon there, so the user may omit the last one.
static void write_verbatim(tfcl_strbuf *out, const char *name, const char *text, const char *end) {
  tfcl_appendf(out, "#line 1 \"%s\"\n%s\n%s\n#line 1 \"generated\"\n", name, text, end);
}

// Two ops in one kernel may share a header.
static void write_header(tfcl_printer *p, const tfcl_custom *custom) {
  tfcl_strbuf header = {.arena = p->arena};
  if (!custom->header) return;
  write_verbatim(&header, TEXT("%s.header", custom->name), with_generic_calls(p, custom->header),
                 "");
  for (int i = 0; i < p->printed->definitions.count; i++)
    if (strstr(p->printed->definitions.at[i], strchr(header.data, '\n'))) return;
  tfcl_define(p, header.data);
}

static void write_types(tfcl_printer *p, tfcl_strbuf *out, const tfcl_custom *custom,
                        bool in_memory) {
  for (int i = 0; i < custom->templates.count; i++) {
    tfcl_dtype dtype = custom->templates.at[i].dtype;
    tfcl_appendf(out, "typedef %s %s;\n",
                 in_memory ? tfcl_memory_type(p, dtype, 1) : scalar_type(p, dtype),
                 custom->templates.at[i].name);
  }
}

static bool fits_in_int(const tfcl_attribute *value) {
  bool fits = value->integer == (int32_t)value->integer;
  for (int i = 0; i < value->count; i++) fits &= value->integers[i] == (int32_t)value->integers[i];
  return fits;
}

// A `float` attribute is a double if an input is. An `int` is an enumerator, so it can size arrays.
static void write_attribute(tfcl_printer *p, tfcl_strbuf *out, const tfcl_custom *custom,
                            const tfcl_declaration *d) {
  bool real = tfcl_equal(d->type, "float");
  tfcl_dtype dtype = real ? TFCL_F32 : fits_in_int(&d->value) ? TFCL_I32 : TFCL_I64;
  for (int k = 0; k < custom->inputs.count; k++)
    if (real && custom->inputs.at[k].dtype == TFCL_F64) dtype = TFCL_F64;
  int64_t count = d->is_list ? d->value.count : 1;
  const int64_t *integers = d->is_list ? d->value.integers : &d->value.integer;
  const double *reals = d->is_list ? d->value.reals : &d->value.real;
  tfcl_strbuf values = {.arena = p->arena};
  for (int i = 0; i < count; i++)
    tfcl_appendf(&values, "%s%s", i ? ", " : "",
                 real ? tfcl_literal_text(p, dtype, tfcl_scalar_of(dtype, reals[i]))
                      : TEXT("%" PRId64, integers[i]));
  if (d->is_list)
    tfcl_appendf(out, "const %s %s[] = {%s};\nenum { %s_size = %" PRId64 " };\n",
                 scalar_type(p, dtype), d->name, count ? values.data : "0", d->name, count);
  else if (dtype == TFCL_I32)
    tfcl_appendf(out, "enum { %s = %s };\n", d->name, values.data);
  else
    tfcl_appendf(out, "const %s %s = %s;\n", scalar_type(p, dtype), d->name, values.data);
}

static void write_body(tfcl_printer *p, tfcl_strbuf *out, const tfcl_custom *custom,
                       const tfcl_configuration *configuration) {
  for (int i = 0; i < configuration->attributes.count; i++)
    write_attribute(p, out, custom, &configuration->attributes.at[i]);
  write_verbatim(out, custom->name, with_generic_calls(p, custom->body), ";");
}

static void write_function(tfcl_printer *p, tfcl_value x, int number) {
  const tfcl_custom *custom = x->custom.source;
  const tfcl_declarations *inputs = &custom->inputs, *outputs = tfcl_outputs_of(custom);
  tfcl_strbuf text = {.arena = p->arena}, *out = &text;
  write_header(p, custom);
  tfcl_appendf(out, "static inline %s tfcl_custom%d(", scalar_type(p, x->dtype), number);
  for (int k = 0; k < inputs->count; k++)
    tfcl_appendf(out, "%s%s %s", k ? ", " : "", scalar_type(p, inputs->at[k].dtype),
                 inputs->at[k].name);
  tfcl_appendf(out, ") {\n");
  write_types(p, out, custom, false);
  for (int k = 0; k < outputs->count; k++)
    tfcl_appendf(out, "%s %s = %s;\n", scalar_type(p, outputs->at[k].dtype), outputs->at[k].name,
                 !custom->margin                                    ? "0"
                 : tfcl_dtype_in(outputs->at[k].dtype, TFCL_FLOATS) ? "NAN"
                                                                    : "-1");
  write_body(p, out, custom, &custom->configurations.at[0]);
  tfcl_appendf(out, "return %s;\n}\n", outputs->at[x->custom.output].name);
  tfcl_define(p, text.data);
}

const char *tfcl_custom_function(tfcl_printer *p, tfcl_value x) {
  int number = 0;
  while (number < p->callees.count && p->callees.at[number] != x) number++;
  if (number == p->callees.count) write_function(p, x, TFCL_PUSH(p->arena, p->callees, x));
  p->printed->custom = true;
  return TEXT("tfcl_custom%d", number);
}

static const char *size_text(tfcl_printer *p, tfcl_kernel_builder *k, int64_t size) {
  return tfcl_leaf_text(p, tfcl_k_size(k, size));
}

static void declare_buffer(tfcl_printer *p, tfcl_kernel_builder *k, const tfcl_declaration *d,
                           int operand, const char *access, int64_t margin) {
  const char *type = tfcl_memory_type(p, d->dtype, 1);
  tfcl_print_line(p,
                  "__global %s%s *%s = (__global %s *)(tfcl_memory%d + tfcl_args.offset[%d]) + %d;",
                  access, type, d->name, type, operand, operand, (int)margin);
  tfcl_strbuf sizes = {.arena = p->arena};
  for (int axis = 0; axis < d->shape.rank; axis++)
    tfcl_appendf(&sizes, "%s%s", axis ? ", " : "", size_text(p, k, d->shape.dims[axis]));
  tfcl_print_line(p, "const int %s_shape[] = {%s}, %s_size = %s;", d->name,
                  d->shape.rank ? sizes.data : "1", d->name,
                  size_text(p, k, tfcl_elements(&d->shape)));
  tfcl_print_line(p, "enum { %s_rank = %d };", d->name, (int)d->shape.rank);
}

// Chooses a work-group size. Excess work-items exit, and get_global_size() does not count them.
static void choose_group(tfcl_printer *p, tfcl_kernel_builder *k, tfcl_grid *grid) {
  enum { GROUPS_PER_UNIT = 4, GPU_LANES = 64 };
  const char *items[3];
  int64_t size_left = k->target->max_group_size,
          items_total = tfcl_elements(&TFCL_SHAPE(grid->items[0], grid->items[1], grid->items[2]));
  int64_t min_size = tfcl_on_cpu(k->target) ? 1 : GPU_LANES;
  while (size_left > min_size &&
         items_total / size_left < (int64_t)GROUPS_PER_UNIT * k->target->compute_units)
    size_left /= 2;
  for (int d = 0; d < 3; size_left /= grid->group[d++]) {
    grid->group[d] = 1;
    while (grid->group[d] < tfcl_min_i64(size_left, grid->items[d])) grid->group[d] *= 2;
    items[d] = size_text(p, k, grid->items[d]);
    tfcl_print_line(p, "if (get_global_id(%d) >= %s) return;", d, items[d]);
  }
  tfcl_appendf(&p->out, "#undef get_global_size\n");
  tfcl_appendf(&p->out,
               "#define get_global_size(d) ((size_t)((d) == 0 ? %s : (d) == 1 ? %s : %s))\n",
               items[0], items[1], items[2]);
  p->printed->any_group = !k->static_shapes;
}

void tfcl_print_user_kernel(tfcl_arena *arena, tfcl_kernel_builder *k, tfcl_value x,
                            int configuration, tfcl_printed *out) {
  const tfcl_custom *custom = x->custom.source;
  const tfcl_configuration *chosen = &custom->configurations.at[configuration];
  tfcl_printer printer = tfcl_new_printer(k, out), *p = &printer;
  out->user_kernel = out->custom = true;
  if (strstr(custom->body, "tfcl_atomic_add") ||
      (custom->header && strstr(custom->header, "tfcl_atomic_add")))
    tfcl_define(p, tfcl_atomic_cl);
  tfcl_strbuf types = {.arena = p->arena};
  write_types(p, &types, custom, true);
  tfcl_define(p, tfcl_string(&types));
  write_header(p, custom);
  out->grid = chosen->grid;
  if (!out->grid.group[0]) choose_group(p, k, &out->grid);
  for (int i = 0; i < custom->inputs.count; i++)
    declare_buffer(p, k, &custom->inputs.at[i], i, "const ", 0);
  for (int i = 0; i < chosen->outputs.count; i++)
    declare_buffer(p, k, &chosen->outputs.at[i], custom->inputs.count + i, "", custom->margin);
  write_body(p, &p->out, custom, chosen);
  tfcl_finish_printing(p, arena);
}
