// pretty.c: parses the pretty (custom assembly) forms of ops. Nearly all are a mix of operands and
// `name = value`, followed by types, so they share one grammar; reduce and while have their own.
#include <string.h>

#include "stablehlo/parse/parser.h"

// Pretty attribute names and their generic equivalents. An `op` of "" matches any op.
static const struct {
  const char *op, *pretty, *generic;
} attr_aliases[] = {
    {"stablehlo.broadcast_in_dim", "dims", "broadcast_dimensions"},
    {"stablehlo.transpose", "dims", "permutation"},
    {"stablehlo.reverse", "dims", "dimensions"},
    {"stablehlo.iota", "dim", "iota_dimension"},
    {"stablehlo.dynamic_slice", "sizes", "slice_sizes"},
    {"stablehlo.fft", "type", "fft_type"},
    {"stablehlo.fft", "length", "fft_length"},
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
  for (size_t i = 0; i < TFCL_COUNT(attr_aliases); i++)
    if (tfcl_equal(pretty, attr_aliases[i].pretty) &&
        (!*attr_aliases[i].op || tfcl_equal(op, attr_aliases[i].op)))
      return attr_aliases[i].generic;
  return pretty;
}

// Parses `[start:limit:stride, ...]`, after the opening bracket.
static void parse_slice_ranges(tfcl_parser *p, tfcl_attrs *attrs) {
  static const char *const names[] = {"start_indices", "limit_indices", "strides"};
  int64_t(*parts)[TFCL_MAX_RANK] = tfcl_arena_alloc(p->arena, 3, sizeof *parts);
  int rank = 0;
  for (; tfcl_more_items(p, rank, "]"); rank++) {
    if (rank == TFCL_MAX_RANK) {
      tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, p->at, "the slice has too many axes");
      break;
    }
    parts[0][rank] = tfcl_lex_integer(p);
    tfcl_expect(p, ":");
    parts[1][rank] = tfcl_lex_integer(p);
    parts[2][rank] = tfcl_accept(p, ":") ? tfcl_lex_integer(p) : 1;
  }
  for (int k = 0; k < 3; k++)
    tfcl_append_attr(p, attrs, (tfcl_attr){names[k], .list = {rank, parts[k]}});
}

// Parses a format such as `e5m10`.
static void parse_float_format(tfcl_parser *p, tfcl_attrs *attrs) {
  static const char *const names[] = {"exponent_bits", "mantissa_bits"};
  for (int k = 0; k < 2; k++) {
    if (*p->at == "em"[k] || tfcl_parse_expected(p, "a format such as e5m10"))
      tfcl_lex_seek(p, p->at + 1);
    int64_t *bits = TFCL_NEW(p->arena, int64_t, 1);
    *bits = tfcl_lex_integer(p);
    tfcl_append_attr(p, attrs, (tfcl_attr){names[k], .list = {1, bits}});
  }
}

// Parses the value after `name =`.
static void parse_named_attr(tfcl_parser *p, const char *op, const char *name, tfcl_attrs *attrs) {
  if (tfcl_is_one_of(name, "batching_dims contracting_dims")) {
    int stem = (int)(strlen(name) - strlen("dims"));
    tfcl_parse_attr(p, tfcl_format(p->arena, "lhs_%.*sdimensions", stem, name), attrs);
    tfcl_expect(p, "x");
    tfcl_parse_attr(p, tfcl_format(p->arena, "rhs_%.*sdimensions", stem, name), attrs);
  } else if (tfcl_equal(name, "dim_numbers")) {
    tfcl_parse_conv_dims(p, attrs);
  } else if (tfcl_equal(name, "format")) {
    parse_float_format(p, attrs);
  } else if (tfcl_equal(name, "window")) {
    int first = attrs->count;
    tfcl_parse_attr_dict(p, attrs);
    for (int i = first; i < attrs->count; i++)
      attrs->at[i].name = generic_name(op, attrs->at[i].name);
  } else {
    tfcl_parse_attr(p, generic_name(op, name), attrs);
  }
}

// Parses an operand or an attribute. Returns whether a following operand or word needs a comma.
static bool parse_item(tfcl_parser *p, const char *name, tfcl_hlo_op *op) {
  if (tfcl_peek(p, "%")) return tfcl_parse_operand(p, &op->operands), true;
  if (tfcl_peek(p, "@")) {
    tfcl_parse_attr(p, tfcl_equal(name, "stablehlo.custom_call") ? "call_target_name" : "callee",
                    &op->attrs);
  } else if (tfcl_peek(p, "{")) {
    tfcl_parse_attr_dict(p, &op->attrs);
  } else if (tfcl_accept(p, "[")) {
    parse_slice_ranges(p, &op->attrs);
  } else if (tfcl_accept(p, "(")) {
    for (int i = 0, ok = tfcl_enter_nesting(p); ok && tfcl_more_items(p, i, ")"); i++)
      parse_item(p, name, op);
    tfcl_leave_nesting(p);
  } else if (tfcl_peek(p, "\"")) {
    tfcl_parse_attr(p, "name", &op->attrs);
  } else if (tfcl_peek_word(p)) {
    const char *word = tfcl_lex_word(p);
    if (tfcl_is_one_of(word, "EQ NE LT LE GT GE"))
      tfcl_append_attr(p, &op->attrs, (tfcl_attr){"comparison_direction", .string = word});
    else if (tfcl_is_one_of(word, "FLOAT TOTALORDER SIGNED UNSIGNED NOTYPE"))
      tfcl_append_attr(p, &op->attrs, (tfcl_attr){"compare_type", .string = word});
    else if (tfcl_expect(p, "="))
      parse_named_attr(p, name, word, &op->attrs);
    return true;
  } else {
    tfcl_parse_expected(p, "an operand, an attribute or \":\"");
  }
  return false;
}

static tfcl_hlo_types parse_type_list(tfcl_parser *p) {
  tfcl_hlo_types types = {0};
  do {
    tfcl_hlo_type type = tfcl_parse_type(p);
    TFCL_PUSH(p->arena, types, type);
  } while (tfcl_accept(p, ","));
  return types;
}

// Without an arrow, the last `count` types are those of the results.
static tfcl_hlo_types parse_result_types(tfcl_parser *p, const tfcl_hlo_op *op, int count) {
  if (tfcl_peek(p, "(")) return tfcl_parse_signature(p, op);
  const char *loc = p->at;
  tfcl_hlo_types types = parse_type_list(p);
  if (tfcl_peek(p, "->") || !op->def) tfcl_check_types(p, loc, &op->operands, &types);
  if (tfcl_accept(p, "->")) return tfcl_parse_types(p);
  int kept = (int)tfcl_min_i64(types.count, op->def ? tfcl_max_i64(count, 1) : 0);
  return (tfcl_hlo_types){types.at + types.count - kept, kept};
}

// Builds the region that `applies OP` abbreviates.
static tfcl_hlo_region make_applies_region(tfcl_parser *p, const char *loc, const char *name,
                                           tfcl_hlo_type scalar) {
  tfcl_hlo_region region = {0};
  scalar.shape = TFCL_SCALAR;
  tfcl_hlo_op *op = TFCL_NEW(p->arena, tfcl_hlo_op, 1);
  int first = tfcl_add_slots(p, (tfcl_hlo_type[]){scalar, scalar, scalar}, 3).first;
  for (int k = 0; k < 2; k++) TFCL_PUSH(p->arena, region.arguments, first + k);
  *op = (tfcl_hlo_op){tfcl_hlo_find_op(name), loc, region.arguments, {first + 2, 1}};
  if (!op->def) tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, loc, "the op %.60s is not supported", name);
  TFCL_PUSH(p->arena, region.ops, op);
  TFCL_PUSH(p->arena, region.results, first + 2);
  return region;
}

// The arguments of `reducer(%a0, %b0) (%a1, %b1) {...}` are in the order a0, a1, b0, b1.
static tfcl_hlo_region parse_reducer(tfcl_parser *p, tfcl_region_parser *parse_region) {
  tfcl_hlo_arguments pairs = {0}, sorted = {0};
  tfcl_expect(p, "reducer");
  while (tfcl_peek(p, "(")) tfcl_parse_block_args(p, &pairs);
  for (int side = 0; side < 2; side++)
    for (int i = side; i < pairs.count; i += 2) TFCL_PUSH(p->arena, sorted, pairs.at[i]);
  return parse_region(p, &sorted);
}

static tfcl_hlo_types parse_reduce(tfcl_parser *p, tfcl_hlo_op *op,
                                   tfcl_region_parser *parse_region) {
  tfcl_ints inits = {0};
  do {
    tfcl_expect(p, "("), tfcl_parse_operand(p, &op->operands);
    tfcl_expect(p, "init"), tfcl_expect(p, ":"), tfcl_parse_operand(p, &inits), tfcl_expect(p, ")");
  } while (tfcl_accept(p, ","));
  for (int i = 0; i < inits.count; i++) TFCL_PUSH(p->arena, op->operands, inits.at[i]);
  const char *loc = tfcl_accept(p, "applies") ? p->at : NULL,
             *applied = loc ? tfcl_lex_word(p) : NULL;
  tfcl_expect(p, "across"), tfcl_expect(p, "dimensions"), tfcl_expect(p, "=");
  tfcl_parse_attr(p, "dimensions", &op->attrs);
  tfcl_parse_attr_dict(p, &op->attrs);
  tfcl_expect(p, ":");
  tfcl_hlo_types types = tfcl_parse_signature(p, op);
  tfcl_hlo_region region = applied && types.count
                               ? make_applies_region(p, loc, applied, types.at[0])
                               : parse_reducer(p, parse_region);
  TFCL_PUSH(p->arena, op->regions, region);
  return types;
}

static tfcl_hlo_types parse_while(tfcl_parser *p, tfcl_hlo_op *op,
                                  tfcl_region_parser *parse_region) {
  tfcl_hlo_arguments carried = {0};
  tfcl_hlo_types types = {0};
  for (tfcl_expect(p, "("); tfcl_more_items(p, carried.count, ")");) {
    tfcl_hlo_argument argument = {.loc = p->at};
    argument.name = tfcl_lex_name(p, '%');
    TFCL_PUSH(p->arena, carried, argument);
    tfcl_expect(p, "="), tfcl_parse_operand(p, &op->operands);
  }
  if (tfcl_accept(p, ":")) types = parse_type_list(p);
  tfcl_check_types(p, op->loc, &op->operands, &types);
  for (int i = 0; i < carried.count && i < types.count; i++) carried.at[i].type = types.at[i];
  if (tfcl_accept(p, "attributes")) tfcl_parse_attr_dict(p, &op->attrs);
  for (int k = 0; k < 2; k++) {
    tfcl_expect(p, k ? "do" : "cond");
    tfcl_hlo_region region = parse_region(p, &carried);
    TFCL_PUSH(p->arena, op->regions, region);
  }
  return types;
}

static tfcl_hlo_types parse_constant(tfcl_parser *p, tfcl_hlo_op *op) {
  tfcl_hlo_types types = {0};
  tfcl_parse_attr_dict(p, NULL);
  if (!tfcl_starts_with(p->at, "dense")) tfcl_parse_expected(p, "\"dense\"");
  tfcl_parse_attr(p, "value", &op->attrs);
  TFCL_PUSH(p->arena, types, tfcl_hlo_type_of_attr(&op->attrs.at[0]));
  return types;
}

tfcl_hlo_types tfcl_parse_pretty_op(tfcl_parser *p, const char *name, tfcl_hlo_op *op, int count,
                                    tfcl_region_parser *parse_region) {
  if (tfcl_equal(name, "stablehlo.reduce")) return parse_reduce(p, op, parse_region);
  if (tfcl_equal(name, "stablehlo.while")) return parse_while(p, op, parse_region);
  if (tfcl_is_one_of(name, "stablehlo.constant chlo.constant")) return parse_constant(p, op);
  if (!op->def && !tfcl_peek(p, "%")) return (tfcl_hlo_types){0};  // A return without operands.
  for (bool separated = true; !p->error && !tfcl_accept(p, ":");) {
    if (!separated && (tfcl_peek(p, "%") || tfcl_peek_word(p)))
      tfcl_parse_expected(p, "\",\" or \":\"");
    separated = !parse_item(p, name, op);
    separated |= tfcl_accept(p, ",");
  }
  return parse_result_types(p, op, count);
}
