// regions.c: reads regions, the generic form of ops, and the names of values.
#include <string.h>

#include "stablehlo/parse/parser.h"

static void define(tfcl_reader *r, const char *name, const char *place, tfcl_hlo_slots slots) {
  int at = tfcl_map_add(&r->names, name, strlen(name), r->meanings.count);
  if (at == r->meanings.count) TFCL_PUSH(r->arena, r->meanings, (tfcl_hlo_slots){0});
  if (r->meanings.at[at].count)
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "%%%.60s is defined twice", name);
  r->meanings.at[at] = slots;
  TFCL_PUSH(r->arena, r->in_scope, at);
}

static tfcl_hlo_types read_generic(tfcl_reader *r, tfcl_hlo_op *op) {
  tfcl_expect(r, "(");
  for (int i = 0; tfcl_read_more(r, i, ")"); i++) tfcl_read_operand(r, &op->operands);
  if (tfcl_accept(r, "<")) tfcl_read_dictionary(r, &op->attrs), tfcl_expect(r, ">");
  for (bool any = tfcl_accept(r, "("); any && tfcl_read_more(r, op->regions.count, ")");) {
    tfcl_hlo_region region = tfcl_read_region(r, NULL);
    TFCL_PUSH(r->arena, op->regions, region);
  }
  tfcl_read_dictionary(r, &op->attrs);
  tfcl_expect(r, ":");
  return tfcl_read_signature(r, op);
}

// `%a, %b:2 =`.
typedef struct {
  const char *name, *place;
  int count;
} result_name;

typedef TFCL_LIST(result_name) result_names;

static int read_result_names(tfcl_reader *r, result_names *names) {
  int total = 0;
  for (bool any = tfcl_next_is(r, "%"); any && tfcl_read_more(r, names->count, "=");) {
    const char *place = r->at, *name = tfcl_read_name(r, '%');
    int64_t count = tfcl_accept(r, ":") ? tfcl_read_integer(r) : 1;
    if (count < 1 || count > TFCL_HLO_MAX_OPS - total)
      return tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "no op has so many results");
    TFCL_PUSH(r->arena, *names, (result_name){name, place, (int)count});
    total += (int)count;
  }
  return total;
}

// Returns false after the op that ends the region.
static bool read_op(tfcl_reader *r, tfcl_hlo_region *region) {
  result_names names = {0};
  int count = read_result_names(r, &names);
  if (!tfcl_next_is_word(r)) return tfcl_read_expected(r, count ? "an op" : "an op or a return");
  tfcl_hlo_op *op = TFCL_NEW(r->arena, tfcl_hlo_op, 1);
  op->place = r->at;
  const char *name = tfcl_read_word(r);
  bool returns = tfcl_is_one_of(name, "return func.return stablehlo.return");
  if (!returns && !(op->def = tfcl_hlo_find(name)))
    return tfcl_read_fail(r, TFCL_UNIMPLEMENTED, op->place, "the op %.60s is not supported", name);
  if (++r->ops > TFCL_HLO_MAX_OPS)
    return tfcl_read_fail(r, TFCL_UNIMPLEMENTED, op->place, "the module has over %d ops",
                          TFCL_HLO_MAX_OPS);
  tfcl_hlo_types types = *op->place == '"' ? read_generic(r, op)
                                           : tfcl_read_pretty(r, name, op, count, tfcl_read_region);
  tfcl_skip_location(r);
  if (count != types.count && (count || returns))
    tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, op->place, "%s has %d names for %d results", name,
                   count, types.count);
  if (returns) region->results = op->operands;
  if (returns || r->error) return false;
  op->results = tfcl_add_slots(r, types.at, types.count);
  for (int i = 0, first = op->results.first; i < names.count; first += names.at[i++].count)
    define(r, names.at[i].name, names.at[i].place, (tfcl_hlo_slots){first, names.at[i].count});
  TFCL_PUSH(r->arena, region->ops, op);
  return true;
}

tfcl_hlo_region tfcl_read_region(tfcl_reader *r, const tfcl_hlo_arguments *arguments) {
  tfcl_hlo_region region = {0};
  tfcl_hlo_arguments own = {0};
  int outer = r->in_scope.count;
  tfcl_expect(r, "{");
  if (!arguments && tfcl_next_is(r, "^")) {
    tfcl_read_name(r, '^');
    if (tfcl_next_is(r, "(")) tfcl_read_arguments(r, &own);
    tfcl_expect(r, ":");
  }
  if (!arguments) arguments = &own;
  for (int i = 0; i < arguments->count && !r->error; i++) {
    tfcl_hlo_slots slot = tfcl_add_slots(r, &arguments->at[i].type, 1);
    define(r, arguments->at[i].name, arguments->at[i].place, slot);
    TFCL_PUSH(r->arena, region.arguments, slot.first);
  }
  for (bool more = tfcl_read_enter(r); more;) more = read_op(r, &region);
  tfcl_read_leave(r);
  tfcl_expect(r, "}");
  while (r->in_scope.count > outer) r->meanings.at[r->in_scope.at[--r->in_scope.count]].count = 0;
  return region;
}
