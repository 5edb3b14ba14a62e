// values.c: reads the uses of values, arguments and signatures, and checks their types.
#include <string.h>

#include "stablehlo/parse/parser.h"

tfcl_hlo_slots tfcl_add_slots(tfcl_reader *r, const tfcl_tensor *types, int count) {
  tfcl_hlo_slots slots = {r->syntax->types.count, count};
  for (int i = 0; i < count; i++) TFCL_PUSH(r->arena, r->syntax->types, types[i]);
  return slots;
}

void tfcl_read_operand(tfcl_reader *r, tfcl_ints *slots) {
  const char *place = r->at, *name = tfcl_read_name(r, '%');
  int64_t index = tfcl_accept(r, "#") ? tfcl_read_integer(r) : 0;
  int at = tfcl_map_get(&r->names, name, strlen(name));
  if (at >= 0 && index >= 0 && index < r->meanings.at[at].count)
    TFCL_PUSH(r->arena, *slots, r->meanings.at[at].first + (int)index);
  else
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "%%%.60s %s", name,
                   at >= 0 && r->meanings.at[at].count ? "has no such result" : "is not defined");
}

void tfcl_check_types(tfcl_reader *r, const char *place, const tfcl_ints *slots,
                      const tfcl_hlo_types *types) {
  if (slots->count != types->count)
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "there are %d types for %d values",
                   types->count, slots->count);
  for (int i = 0; i < slots->count && !r->error; i++) {
    const tfcl_tensor *actual = &r->syntax->types.at[slots->at[i]];
    if (!tfcl_hlo_same_type(actual, &types->at[i]))
      tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "value %d is a %s, and not a %s", i,
                     tfcl_hlo_type_text(r->arena, actual),
                     tfcl_hlo_type_text(r->arena, &types->at[i]));
  }
}

tfcl_hlo_types tfcl_read_signature(tfcl_reader *r, const tfcl_hlo_op *op) {
  const char *place = r->at;
  tfcl_hlo_types operands = tfcl_read_types(r);
  tfcl_check_types(r, place, &op->operands, &operands);
  tfcl_expect(r, "->");
  return tfcl_read_types(r);
}

void tfcl_read_arguments(tfcl_reader *r, tfcl_hlo_arguments *arguments) {
  tfcl_expect(r, "(");
  for (int i = 0; tfcl_read_more(r, i, ")"); i++) {
    tfcl_hlo_argument argument = {.place = r->at};
    argument.name = tfcl_read_name(r, '%');
    tfcl_expect(r, ":");
    argument.type = tfcl_read_type(r);
    tfcl_read_dictionary(r, NULL);
    tfcl_skip_location(r);
    TFCL_PUSH(r->arena, *arguments, argument);
  }
}
