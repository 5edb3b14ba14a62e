// pretty.c: reads the pretty forms of ops. Nearly all are operands and `name = value` in some
// order, and then types, so one grammar serves them; reduce and while have their own.
#include <string.h>

#include "stablehlo/parse/parser.h"

// An op of "" stands for any.
static const struct {
  const char *op, *pretty, *generic;
} renamings[] = {
    {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.transpose", "dims", "permutation"},
    {"stablehlo.reverse", "dims", "dimensions"},
    {"stablehlo.iota", "dim", "iota_dimension"},
    {"stablehlo.dynamic_slice", "sizes", "slice_sizes"},
    {"", "dim", "dimension"},
    {"", "low", "edge_padding_low"},
    {"", "high", "edge_padding_high"},
    {"", "interior", "interior_padding"},
    {"", "stride", "window_strides"},
    {"", "pad", "padding"},
    {"", "lhs_dilate", "lhs_dilation"},
    {"", "rhs_dilate", "rhs_dilation"},
    {"", "reverse", "window_reversal"},
};

static const char *generic_name(const char *op, const char *pretty) {
  for (size_t i = 0; i < TFCL_COUNT(renamings); i++)
    if (tfcl_equal(pretty, renamings[i].pretty) &&
        (!*renamings[i].op || tfcl_equal(op, renamings[i].op)))
      return renamings[i].generic;
  return pretty;
}

// `[start:limit:stride, ...]`, from after its bracket.
static void read_ranges(tfcl_reader *r, tfcl_attrs *attrs) {
  static const char *const names[] = {"start_indices", "limit_indices", "strides"};
  int64_t(*parts)[TFCL_MAX_RANK] = tfcl_arena_alloc(r->arena, 3, sizeof *parts);
  int rank = 0;
  for (; tfcl_read_more(r, rank, "]"); rank++) {
    if (rank == TFCL_MAX_RANK) {
      tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, r->at, "no tensor has so many axes");
      break;
    }
    parts[0][rank] = tfcl_read_integer(r);
    tfcl_expect(r, ":");
    parts[1][rank] = tfcl_read_integer(r);
    parts[2][rank] = tfcl_accept(r, ":") ? tfcl_read_integer(r) : 1;
  }
  for (int k = 0; k < 3; k++)
    tfcl_keep_attr(r, attrs, (tfcl_attr){names[k], .list = {rank, parts[k]}});
}

// `e5m10`.
static void read_format(tfcl_reader *r, tfcl_attrs *attrs) {
  static const char *const names[] = {"exponent_bits", "mantissa_bits"};
  for (int k = 0; k < 2; k++) {
    if (*r->at == "em"[k])
      tfcl_read_from(r, r->at + 1);
    else
      tfcl_read_expected(r, "a format such as e5m10");
    int64_t *bits = TFCL_NEW(r->arena, int64_t, 1);
    *bits = tfcl_read_integer(r);
    tfcl_keep_attr(r, attrs, (tfcl_attr){names[k], .list = {1, bits}});
  }
}

// From after `name =`.
static void read_setting(tfcl_reader *r, const char *op, const char *name, tfcl_attrs *attrs) {
  if (tfcl_is_one_of(name, "batching_dims contracting_dims")) {
    tfcl_read_attr(r, tfcl_format(r->arena, "lhs_%.*sdimensions", (int)strlen(name) - 4, name),
                   attrs);
    tfcl_expect(r, "x");
    tfcl_read_attr(r, tfcl_format(r->arena, "rhs_%.*sdimensions", (int)strlen(name) - 4, name),
                   attrs);
  } else if (tfcl_equal(name, "dim_numbers")) {
    tfcl_read_layouts(r, attrs);
  } else if (tfcl_equal(name, "format")) {
    read_format(r, attrs);
  } else if (tfcl_equal(name, "window")) {
    int first = attrs->count;
    tfcl_read_dictionary(r, attrs);
    for (int i = first; i < attrs->count; i++)
      attrs->at[i].name = generic_name(op, attrs->at[i].name);
  } else {
    tfcl_read_attr(r, generic_name(op, name), attrs);
  }
}

// Returns whether a comma must come before another of its kind.
static bool read_item(tfcl_reader *r, const char *name, tfcl_hlo_op *op) {
  if (tfcl_next_is(r, "%")) return tfcl_read_operand(r, &op->operands), true;
  if (tfcl_next_is(r, "@")) {
    tfcl_read_attr(r, tfcl_equal(name, "stablehlo.custom_call") ? "call_target_name" : "callee",
                   &op->attrs);
  } else if (tfcl_next_is(r, "{")) {
    tfcl_read_dictionary(r, &op->attrs);
  } else if (tfcl_accept(r, "[")) {
    read_ranges(r, &op->attrs);
  } else if (tfcl_accept(r, "(")) {
    for (int i = 0, fits = tfcl_read_enter(r); fits && tfcl_read_more(r, i, ")"); i++)
      read_item(r, name, op);
    tfcl_read_leave(r);
  } else if (tfcl_next_is(r, "\"")) {
    tfcl_read_attr(r, "name", &op->attrs);
  } else if (tfcl_next_is_word(r)) {
    const char *word = tfcl_read_word(r);
    if (tfcl_is_one_of(word, "EQ NE LT LE GT GE"))
      tfcl_keep_attr(r, &op->attrs, (tfcl_attr){"comparison_direction", .string = word});
    else if (tfcl_is_one_of(word, "FLOAT TOTALORDER SIGNED UNSIGNED NOTYPE"))
      tfcl_keep_attr(r, &op->attrs, (tfcl_attr){"compare_type", .string = word});
    else if (tfcl_expect(r, "="))
      read_setting(r, name, word, &op->attrs);
    return true;
  } else {
    tfcl_read_expected(r, "an operand, an attribute or \":\"");
  }
  return false;
}

static tfcl_hlo_types read_bare_types(tfcl_reader *r) {
  tfcl_hlo_types types = {0};
  do {
    tfcl_tensor type = tfcl_read_type(r);
    TFCL_PUSH(r->arena, types, type);
  } while (tfcl_accept(r, ","));
  return types;
}

// Without an arrow, the results have the last of the types.
static tfcl_hlo_types read_result_types(tfcl_reader *r, const tfcl_hlo_op *op, int count) {
  if (tfcl_next_is(r, "(")) return tfcl_read_signature(r, op);
  const char *place = r->at;
  tfcl_hlo_types types = read_bare_types(r);
  if (tfcl_next_is(r, "->") || !op->def) tfcl_check_types(r, place, &op->operands, &types);
  if (tfcl_accept(r, "->")) return tfcl_read_types(r);
  int kept = (int)tfcl_min_i64(types.count, op->def ? tfcl_max_i64(count, 1) : 0);
  return (tfcl_hlo_types){types.at + types.count - kept, kept};
}

// The region of `applies OP`.
static tfcl_hlo_region applying(tfcl_reader *r, const char *place, const char *name,
                                tfcl_dtype dtype) {
  tfcl_hlo_region region = {0};
  tfcl_hlo_op *op = TFCL_NEW(r->arena, tfcl_hlo_op, 1);
  int first = tfcl_add_slots(r, (tfcl_tensor[]){{dtype}, {dtype}, {dtype}}, 3).first;
  for (int k = 0; k < 2; k++) TFCL_PUSH(r->arena, region.arguments, first + k);
  *op = (tfcl_hlo_op){tfcl_hlo_find(name), place, region.arguments, {first + 2, 1}};
  if (!op->def) tfcl_read_fail(r, TFCL_UNIMPLEMENTED, place, "the op %.60s is not supported", name);
  TFCL_PUSH(r->arena, region.ops, op);
  TFCL_PUSH(r->arena, region.results, first + 2);
  return region;
}

// `reducer(%a0, %b0) (%a1, %b1) {...}` takes a0, a1, b0, b1.
static tfcl_hlo_region read_reducer(tfcl_reader *r, tfcl_region_reader *read_region) {
  tfcl_hlo_arguments pairs = {0}, sorted = {0};
  tfcl_expect(r, "reducer");
  while (tfcl_next_is(r, "(")) tfcl_read_arguments(r, &pairs);
  for (int side = 0; side < 2; side++)
    for (int i = side; i < pairs.count; i += 2) TFCL_PUSH(r->arena, sorted, pairs.at[i]);
  return read_region(r, &sorted);
}

static tfcl_hlo_types read_reduce(tfcl_reader *r, tfcl_hlo_op *op,
                                  tfcl_region_reader *read_region) {
  tfcl_ints starts = {0};
  do {
    tfcl_expect(r, "("), tfcl_read_operand(r, &op->operands);
    tfcl_expect(r, "init"), tfcl_expect(r, ":"), tfcl_read_operand(r, &starts), tfcl_expect(r, ")");
  } while (tfcl_accept(r, ","));
  for (int i = 0; i < starts.count; i++) TFCL_PUSH(r->arena, op->operands, starts.at[i]);
  const char *place = tfcl_accept(r, "applies") ? r->at : NULL,
             *applied = place ? tfcl_read_word(r) : NULL;
  tfcl_expect(r, "across"), tfcl_expect(r, "dimensions"), tfcl_expect(r, "=");
  tfcl_read_attr(r, "dimensions", &op->attrs);
  tfcl_read_dictionary(r, &op->attrs);
  tfcl_expect(r, ":");
  tfcl_hlo_types types = tfcl_read_signature(r, op);
  tfcl_hlo_region region = applied && types.count ? applying(r, place, applied, types.at[0].dtype)
                                                  : read_reducer(r, read_region);
  TFCL_PUSH(r->arena, op->regions, region);
  return types;
}

static tfcl_hlo_types read_while(tfcl_reader *r, tfcl_hlo_op *op, tfcl_region_reader *read_region) {
  tfcl_hlo_arguments carried = {0};
  tfcl_hlo_types types = {0};
  for (tfcl_expect(r, "("); tfcl_read_more(r, carried.count, ")");) {
    tfcl_hlo_argument argument = {.place = r->at};
    argument.name = tfcl_read_name(r, '%');
    TFCL_PUSH(r->arena, carried, argument);
    tfcl_expect(r, "="), tfcl_read_operand(r, &op->operands);
  }
  if (tfcl_accept(r, ":")) types = read_bare_types(r);
  tfcl_check_types(r, op->place, &op->operands, &types);
  for (int i = 0; i < carried.count && i < types.count; i++) carried.at[i].type = types.at[i];
  if (tfcl_accept(r, "attributes")) tfcl_read_dictionary(r, &op->attrs);
  for (int k = 0; k < 2; k++) {
    tfcl_expect(r, k ? "do" : "cond");
    tfcl_hlo_region region = read_region(r, &carried);
    TFCL_PUSH(r->arena, op->regions, region);
  }
  return types;
}

static tfcl_hlo_types read_constant(tfcl_reader *r, tfcl_hlo_op *op) {
  tfcl_hlo_types types = {0};
  tfcl_read_dictionary(r, NULL);
  if (!tfcl_starts_with(r->at, "dense")) tfcl_read_expected(r, "\"dense\"");
  tfcl_read_attr(r, "value", &op->attrs);
  const tfcl_tensor *value = &op->attrs.at[0].tensor;
  TFCL_PUSH(r->arena, types, (tfcl_tensor){value->dtype, value->shape});
  return types;
}

tfcl_hlo_types tfcl_read_pretty(tfcl_reader *r, const char *name, tfcl_hlo_op *op, int count,
                                tfcl_region_reader *read_region) {
  if (tfcl_equal(name, "stablehlo.reduce")) return read_reduce(r, op, read_region);
  if (tfcl_equal(name, "stablehlo.while")) return read_while(r, op, read_region);
  if (tfcl_is_one_of(name, "stablehlo.constant chlo.constant")) return read_constant(r, op);
  if (!op->def && !tfcl_next_is(r, "%")) return (tfcl_hlo_types){0};  // A return of nothing.
  for (bool parted = true; !r->error && !tfcl_accept(r, ":");) {
    if (!parted && (tfcl_next_is(r, "%") || tfcl_next_is_word(r)))
      tfcl_read_expected(r, "\",\" or \":\"");
    parted = !read_item(r, name, op);
    parted |= tfcl_accept(r, ",");
  }
  return read_result_types(r, op, count);
}
