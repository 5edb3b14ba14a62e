// module.c: parses the top level: the module, its functions, and location aliases.
#include <string.h>

#include "stablehlo/parse/parser.h"

typedef struct {
  tfcl_parser parser;
  tfcl_ints public_functions;  // Indices into the AST's `functions`.
} module_parser;

static void add_function(module_parser *m, const char *loc, const char *name, bool is_private,
                         tfcl_hlo_region body) {
  tfcl_parser *p = &m->parser;
  int index = TFCL_PUSH(p->arena, p->ast->functions, body);
  if (tfcl_map_add(&p->ast->function_names, name, strlen(name), index) != index)
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "@%.60s is defined twice", name);
  if (!is_private) TFCL_PUSH(p->arena, m->public_functions, index);
}

static void parse_pretty_function(module_parser *m) {
  tfcl_parser *p = &m->parser;
  bool is_private = tfcl_accept(p, "private");
  if (!is_private) tfcl_accept(p, "public");
  const char *loc = p->at, *name = tfcl_lex_name(p, '@');
  tfcl_hlo_arguments arguments = {0};
  tfcl_parse_block_args(p, &arguments);
  const char *results_loc = p->at;
  tfcl_hlo_types results = tfcl_accept(p, "->") ? tfcl_parse_types(p) : (tfcl_hlo_types){0};
  if (tfcl_accept(p, "attributes")) tfcl_parse_attr_dict(p, NULL);
  tfcl_hlo_region body = tfcl_parse_region(p, &arguments);
  tfcl_check_types(p, results_loc, &body.results, &results);
  add_function(m, loc, name, is_private, body);
}

// These parse the generic form of a module or a function, before and after its region.
static void parse_generic_prefix(tfcl_parser *p, tfcl_attrs *attrs) {
  tfcl_expect(p, "("), tfcl_expect(p, ")");
  if (tfcl_accept(p, "<")) tfcl_parse_attr_dict(p, attrs), tfcl_expect(p, ">");
  tfcl_expect(p, "(");
}

static void parse_generic_suffix(tfcl_parser *p, tfcl_attrs *attrs) {
  tfcl_expect(p, ")");
  tfcl_parse_attr_dict(p, attrs);
  tfcl_expect(p, ":");
  tfcl_parse_signature(p, &(tfcl_hlo_op){0});
}

static void parse_generic_function(module_parser *m) {
  tfcl_parser *p = &m->parser;
  tfcl_attrs attrs = {0};
  const char *loc = p->at, *name = "";
  parse_generic_prefix(p, &attrs);
  tfcl_hlo_region body = tfcl_parse_region(p, NULL);
  parse_generic_suffix(p, &attrs);
  bool is_private = false;
  for (int i = 0; i < attrs.count; i++) {
    const tfcl_attr *attr = &attrs.at[i];
    if (attr->string && tfcl_equal(attr->name, "sym_name")) name = attr->string;
    if (attr->string && tfcl_equal(attr->name, "sym_visibility"))
      is_private = tfcl_equal(attr->string, "private");
  }
  add_function(m, loc, name, is_private, body);
}

static void parse_functions(module_parser *m) {
  tfcl_parser *p = &m->parser;
  for (;; tfcl_skip_location(p)) {
    if (tfcl_accept(p, "func.func"))
      parse_pretty_function(m);
    else if (tfcl_accept(p, "\"func.func\""))
      parse_generic_function(m);
    else
      return;
  }
}

static void parse_module_body(module_parser *m) {
  tfcl_parser *p = &m->parser;
  tfcl_expect(p, "{");
  parse_functions(m);
  const char *loc = p->at;
  if (tfcl_peek_word(p))
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, loc, "%.60s is not supported in a module",
                    tfcl_lex_word(p));
  if (!tfcl_accept(p, "}")) tfcl_parse_expected(p, "a function or \"}\"");
}

static void skip_aliases(tfcl_parser *p) {
  while (tfcl_peek(p, "#"))
    tfcl_lex_name(p, '#'), tfcl_expect(p, "="), tfcl_parse_attr(p, "", NULL);
}

static void parse_top_level(module_parser *m) {
  tfcl_parser *p = &m->parser;
  skip_aliases(p);
  if (tfcl_accept(p, "module") || tfcl_accept(p, "builtin.module")) {
    if (tfcl_peek(p, "@")) tfcl_lex_name(p, '@');
    if (tfcl_accept(p, "attributes")) tfcl_parse_attr_dict(p, NULL);
    parse_module_body(m);
  } else if (tfcl_accept(p, "\"builtin.module\"")) {
    parse_generic_prefix(p, NULL), parse_module_body(m), parse_generic_suffix(p, NULL);
  } else {
    parse_functions(m);
    if (!p->ast->functions.count) tfcl_parse_expected(p, "a module or a function");
  }
  tfcl_skip_location(p);
  skip_aliases(p);
  if (p->at != p->end) tfcl_parse_expected(p, "the end of the text");
}

static tfcl_hlo_types types_of(tfcl_parser *p, const tfcl_ints *slots) {
  tfcl_hlo_types types = {0};
  for (int i = 0; i < slots->count; i++) TFCL_PUSH(p->arena, types, p->ast->types.at[slots->at[i]]);
  return types;
}

tfcl_status tfcl_read_module(tfcl_arena *arena, const char *text, size_t length,
                             tfcl_module *module) {
  tfcl_hlo_ast *ast = TFCL_NEW(arena, tfcl_hlo_ast, 1);
  *ast = (tfcl_hlo_ast){text + (tfcl_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0),
                        .function_names = {.arena = arena}};
  module_parser m = {{arena, .end = text + length, ast, .names = {.arena = arena}}};
  tfcl_parser *p = &m.parser;
  if (length > TFCL_HLO_MAX_TEXT)
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, ast->text, "the text has over %d bytes",
                    TFCL_HLO_MAX_TEXT);
  if (tfcl_starts_with(text, "ML\xEFR"))
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, text, "this is MLIR bytecode; print it as text");
  if (tfcl_starts_with(text, "\xFF\xFE") || tfcl_starts_with(text, "\xFE\xFF"))
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, text, "this is UTF-16; save it as UTF-8");
  tfcl_lex_seek(p, ast->text);
  parse_top_level(&m);
  ast->main = tfcl_map_get(&ast->function_names, "main", 4);
  if (ast->main < 0 && m.public_functions.count == 1) ast->main = m.public_functions.at[0];
  if (ast->main < 0)
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, ast->text, "expected @main or one public function");
  if (p->error) return tfcl_error(p->code, "%s", p->error);
  const tfcl_hlo_region *main = &ast->functions.at[ast->main];
  *module = (tfcl_module){types_of(p, &main->arguments), types_of(p, &main->results), ast};
  return TFCL_OK;
}
