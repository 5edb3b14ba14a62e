// regions.c: parses regions, the generic form of ops, and the definitions of SSA names.
#include <string.h>

#include "stablehlo/parse/parser.h"

static void define(tfcl_parser *p, const char *name, const char *loc, tfcl_hlo_slots slots) {
  int index = tfcl_map_add(&p->names, name, strlen(name), p->bindings.count);
  if (index == p->bindings.count) TFCL_PUSH(p->arena, p->bindings, (tfcl_hlo_slots){0});
  if (p->bindings.at[index].count)
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "%%%.60s is defined twice", name);
  p->bindings.at[index] = slots;
  TFCL_PUSH(p->arena, p->in_scope, index);
}

static tfcl_hlo_types parse_generic_op(tfcl_parser *p, tfcl_hlo_op *op) {
  tfcl_expect(p, "(");
  for (int i = 0; tfcl_more_items(p, i, ")"); i++) tfcl_parse_operand(p, &op->operands);
  if (tfcl_accept(p, "<")) tfcl_parse_attr_dict(p, &op->attrs), tfcl_expect(p, ">");
  for (bool any = tfcl_accept(p, "("); any && tfcl_more_items(p, op->regions.count, ")");) {
    tfcl_hlo_region region = tfcl_parse_region(p, NULL);
    TFCL_PUSH(p->arena, op->regions, region);
  }
  tfcl_parse_attr_dict(p, &op->attrs);
  tfcl_expect(p, ":");
  return tfcl_parse_signature(p, op);
}

// One entry of `%a, %b:2 =`.
typedef struct {
  const char *name, *loc;
  int count;
} result_name;

typedef TFCL_LIST(result_name) result_names;

static int parse_result_names(tfcl_parser *p, result_names *names) {
  int total = 0;
  for (bool any = tfcl_peek(p, "%"); any && tfcl_more_items(p, names->count, "=");) {
    const char *loc = p->at, *name = tfcl_lex_name(p, '%');
    int64_t count = tfcl_accept(p, ":") ? tfcl_lex_integer(p) : 1;
    if (count < 1 || count > TFCL_HLO_MAX_OPS - total)
      return tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "invalid number of results");
    TFCL_PUSH(p->arena, *names, (result_name){name, loc, (int)count});
    total += (int)count;
  }
  return total;
}

// Returns false after the region's terminator, or an error.
static bool parse_op(tfcl_parser *p, tfcl_hlo_region *region) {
  result_names names = {0};
  int count = parse_result_names(p, &names);
  if (!tfcl_peek_word(p)) return tfcl_parse_expected(p, count ? "an op" : "an op or a return");
  tfcl_hlo_op *op = TFCL_NEW(p->arena, tfcl_hlo_op, 1);
  op->loc = p->at;
  const char *name = tfcl_lex_word(p);
  bool is_return = tfcl_is_one_of(name, "return func.return stablehlo.return");
  if (!is_return && !(op->def = tfcl_hlo_find_op(name)))
    return tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, op->loc, "the op %.60s is not supported", name);
  if (++p->ops > TFCL_HLO_MAX_OPS)
    return tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, op->loc, "the module has over %d ops",
                           TFCL_HLO_MAX_OPS);
  tfcl_hlo_types types = *op->loc == '"'
                             ? parse_generic_op(p, op)
                             : tfcl_parse_pretty_op(p, name, op, count, tfcl_parse_region);
  tfcl_skip_location(p);
  if (count != types.count && (count || is_return))
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, op->loc, "%s has %d names for %d results", name,
                    count, types.count);
  if (is_return) region->results = op->operands;
  if (is_return || p->error) return false;
  op->results = tfcl_add_slots(p, types.at, types.count);
  for (int i = 0, first = op->results.first; i < names.count; first += names.at[i++].count)
    define(p, names.at[i].name, names.at[i].loc, (tfcl_hlo_slots){first, names.at[i].count});
  TFCL_PUSH(p->arena, region->ops, op);
  return true;
}

tfcl_hlo_region tfcl_parse_region(tfcl_parser *p, const tfcl_hlo_arguments *arguments) {
  tfcl_hlo_region region = {0};
  tfcl_hlo_arguments declared = {0};
  int outer = p->in_scope.count;
  tfcl_expect(p, "{");
  if (!arguments && tfcl_peek(p, "^")) {
    tfcl_lex_name(p, '^');
    if (tfcl_peek(p, "(")) tfcl_parse_block_args(p, &declared);
    tfcl_expect(p, ":");
  }
  if (!arguments) arguments = &declared;
  for (int i = 0; i < arguments->count && !p->error; i++) {
    tfcl_hlo_slots slot = tfcl_add_slots(p, &arguments->at[i].type, 1);
    define(p, arguments->at[i].name, arguments->at[i].loc, slot);
    TFCL_PUSH(p->arena, region.arguments, slot.first);
  }
  for (bool more = tfcl_enter_nesting(p); more;) more = parse_op(p, &region);
  tfcl_leave_nesting(p);
  tfcl_expect(p, "}");
  while (p->in_scope.count > outer) p->bindings.at[p->in_scope.at[--p->in_scope.count]].count = 0;
  return region;
}
