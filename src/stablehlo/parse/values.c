// values.c: parses operands, block arguments and signatures, and checks their types.
#include <string.h>

#include "stablehlo/parse/parser.h"

tfcl_hlo_slots tfcl_add_slots(tfcl_parser *p, const tfcl_hlo_type *types, int count) {
  tfcl_hlo_slots slots = {p->ast->types.count, count};
  for (int i = 0; i < count; i++) TFCL_PUSH(p->arena, p->ast->types, types[i]);
  return slots;
}

void tfcl_parse_operand(tfcl_parser *p, tfcl_ints *slots) {
  const char *loc = p->at, *name = tfcl_lex_name(p, '%');
  int64_t index = tfcl_accept(p, "#") ? tfcl_lex_integer(p) : 0;
  int binding = tfcl_map_get(&p->names, name, strlen(name));
  if (binding >= 0 && index >= 0 && index < p->bindings.at[binding].count)
    TFCL_PUSH(p->arena, *slots, p->bindings.at[binding].first + (int)index);
  else
    tfcl_parse_fail(
        p, TFCL_INVALID_ARGUMENT, loc, "%%%.60s %s", name,
        binding >= 0 && p->bindings.at[binding].count ? "has no such result" : "is not defined");
}

void tfcl_check_types(tfcl_parser *p, const char *loc, const tfcl_ints *slots,
                      const tfcl_hlo_types *types) {
  if (slots->count != types->count)
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "there are %d types for %d values", types->count,
                    slots->count);
  for (int i = 0; i < slots->count && !p->error; i++) {
    const tfcl_hlo_type *actual = &p->ast->types.at[slots->at[i]];
    if (!tfcl_hlo_same_type(actual, &types->at[i]))
      tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "value %d is a %s, expected %s", i,
                      tfcl_hlo_type_text(p->arena, actual),
                      tfcl_hlo_type_text(p->arena, &types->at[i]));
  }
}

tfcl_hlo_types tfcl_parse_signature(tfcl_parser *p, const tfcl_hlo_op *op) {
  const char *loc = p->at;
  tfcl_hlo_types operands = tfcl_parse_types(p);
  tfcl_check_types(p, loc, &op->operands, &operands);
  tfcl_expect(p, "->");
  return tfcl_parse_types(p);
}

void tfcl_parse_block_args(tfcl_parser *p, tfcl_hlo_arguments *arguments) {
  tfcl_expect(p, "(");
  for (int i = 0; tfcl_more_items(p, i, ")"); i++) {
    tfcl_hlo_argument argument = {.loc = p->at};
    argument.name = tfcl_lex_name(p, '%');
    tfcl_expect(p, ":");
    argument.type = tfcl_parse_type(p);
    tfcl_parse_attr_dict(p, NULL);
    tfcl_skip_location(p);
    TFCL_PUSH(p->arena, *arguments, argument);
  }
}
