// module.c: reads the top level of the text: a module, its functions, and aliases for locations.
#include <string.h>

#include "stablehlo/parse/parser.h"

typedef struct {
  tfcl_reader reader;
  tfcl_ints public;  // Functions.
} outline;

static void add_function(outline *o, const char *place, const char *name, bool private,
                         tfcl_hlo_region body) {
  tfcl_reader *r = &o->reader;
  int number = TFCL_PUSH(r->arena, r->syntax->functions, body);
  if (tfcl_map_add(&r->syntax->function_names, name, strlen(name), number) != number)
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "@%.60s is defined twice", name);
  if (!private) TFCL_PUSH(r->arena, o->public, number);
}

static void read_pretty_function(outline *o) {
  tfcl_reader *r = &o->reader;
  bool private = tfcl_accept(r, "private");
  if (!private) tfcl_accept(r, "public");
  const char *place = r->at, *name = tfcl_read_name(r, '@');
  tfcl_hlo_arguments arguments = {0};
  tfcl_read_arguments(r, &arguments);
  const char *promise = r->at;
  tfcl_hlo_types results = tfcl_accept(r, "->") ? tfcl_read_types(r) : (tfcl_hlo_types){0};
  if (tfcl_accept(r, "attributes")) tfcl_read_dictionary(r, NULL);
  tfcl_hlo_region body = tfcl_read_region(r, &arguments);
  tfcl_check_types(r, promise, &body.results, &results);
  add_function(o, place, name, private, body);
}

// The generic form of a module or a function, before and after its region.
static void read_opening(tfcl_reader *r, tfcl_attrs *attrs) {
  tfcl_expect(r, "("), tfcl_expect(r, ")");
  if (tfcl_accept(r, "<")) tfcl_read_dictionary(r, attrs), tfcl_expect(r, ">");
  tfcl_expect(r, "(");
}

static void read_closing(tfcl_reader *r, tfcl_attrs *attrs) {
  tfcl_expect(r, ")");
  tfcl_read_dictionary(r, attrs);
  tfcl_expect(r, ":");
  tfcl_read_signature(r, &(tfcl_hlo_op){0});
}

static void read_generic_function(outline *o) {
  tfcl_reader *r = &o->reader;
  tfcl_attrs attrs = {0};
  const char *place = r->at, *name = "";
  read_opening(r, &attrs);
  tfcl_hlo_region body = tfcl_read_region(r, NULL);
  read_closing(r, &attrs);
  bool private = false;
  for (int i = 0; i < attrs.count; i++) {
    const tfcl_attr *attr = &attrs.at[i];
    if (attr->string && tfcl_equal(attr->name, "sym_name")) name = attr->string;
    if (attr->string && tfcl_equal(attr->name, "sym_visibility"))
    private = tfcl_equal(attr->string, "private");
  }
  add_function(o, place, name, private, body);
}

static void read_functions(outline *o) {
  tfcl_reader *r = &o->reader;
  for (;; tfcl_skip_location(r)) {
    if (tfcl_accept(r, "func.func"))
      read_pretty_function(o);
    else if (tfcl_accept(r, "\"func.func\""))
      read_generic_function(o);
    else
      return;
  }
}

static void read_contents(outline *o) {
  tfcl_reader *r = &o->reader;
  tfcl_expect(r, "{");
  read_functions(o);
  const char *place = r->at;
  if (tfcl_next_is_word(r))
    tfcl_read_fail(r, TFCL_UNIMPLEMENTED, place, "%.60s is not supported in a module",
                   tfcl_read_word(r));
  if (!tfcl_accept(r, "}")) tfcl_read_expected(r, "a function or \"}\"");
}

static void skip_aliases(tfcl_reader *r) {
  while (tfcl_next_is(r, "#"))
    tfcl_read_name(r, '#'), tfcl_expect(r, "="), tfcl_read_attr(r, "", NULL);
}

static void read_text(outline *o) {
  tfcl_reader *r = &o->reader;
  skip_aliases(r);
  if (tfcl_accept(r, "module") || tfcl_accept(r, "builtin.module")) {
    if (tfcl_next_is(r, "@")) tfcl_read_name(r, '@');
    if (tfcl_accept(r, "attributes")) tfcl_read_dictionary(r, NULL);
    read_contents(o);
  } else if (tfcl_accept(r, "\"builtin.module\"")) {
    read_opening(r, NULL), read_contents(o), read_closing(r, NULL);
  } else {
    read_functions(o);
    if (!r->syntax->functions.count) tfcl_read_expected(r, "a module or a function");
  }
  tfcl_skip_location(r);
  skip_aliases(r);
  if (r->at != r->end) tfcl_read_expected(r, "the end of the text");
}

static tfcl_hlo_types types_of(tfcl_reader *r, const tfcl_ints *slots) {
  tfcl_hlo_types types = {0};
  for (int i = 0; i < slots->count; i++)
    TFCL_PUSH(r->arena, types, r->syntax->types.at[slots->at[i]]);
  return types;
}

tfcl_status tfcl_read_module(tfcl_arena *arena, const char *text, size_t length,
                             tfcl_module *module) {
  tfcl_hlo_syntax *syntax = TFCL_NEW(arena, tfcl_hlo_syntax, 1);
  *syntax = (tfcl_hlo_syntax){text + (tfcl_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0),
                              .function_names = {.arena = arena}};
  outline o = {{arena, .end = text + length, syntax, .names = {.arena = arena}}};
  tfcl_reader *r = &o.reader;
  if (length > TFCL_HLO_MAX_TEXT)
    tfcl_read_fail(r, TFCL_UNIMPLEMENTED, syntax->text, "the text has over %d bytes",
                   TFCL_HLO_MAX_TEXT);
  if (tfcl_starts_with(text, "ML\xEFR"))
    tfcl_read_fail(r, TFCL_UNIMPLEMENTED, text, "this is MLIR bytecode; print it as text");
  if (tfcl_starts_with(text, "\xFF\xFE") || tfcl_starts_with(text, "\xFE\xFF"))
    tfcl_read_fail(r, TFCL_UNIMPLEMENTED, text, "this is UTF-16; save it as UTF-8");
  tfcl_read_from(r, syntax->text);
  read_text(&o);
  syntax->main = tfcl_map_get(&syntax->function_names, "main", 4);
  if (syntax->main < 0 && o.public.count == 1) syntax->main = o.public.at[0];
  if (syntax->main < 0)
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, syntax->text,
                   "there is no @main, nor one public function");
  if (r->error) return tfcl_error(r->code, "%s", r->error);
  const tfcl_hlo_region *main = &syntax->functions.at[syntax->main];
  *module = (tfcl_module){types_of(r, &main->arguments), types_of(r, &main->results), syntax};
  return TFCL_OK;
}
