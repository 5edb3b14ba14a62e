// attributes.c: parses attributes. Kinds that no supported op needs are skipped.
#include "stablehlo/parse/parser.h"

enum { MAX_ATTRS = 256 };

typedef TFCL_LIST(int64_t) int_vector;

static tfcl_int_list to_int_list(int_vector list) {
  static const int64_t none[1];
  return (tfcl_int_list){list.count, list.count ? list.at : none};
}

void tfcl_append_attr(tfcl_parser *p, tfcl_attrs *attrs, tfcl_attr attr) {
  if (attrs && TFCL_PUSH(p->arena, *attrs, attr) == MAX_ATTRS)
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, p->at, "an op has at most %d attributes", MAX_ATTRS);
}

static void parse_entries(tfcl_parser *p, const char *closing, tfcl_attrs *attrs) {
  for (int i = 0; tfcl_more_items(p, i, closing); i++) {
    const char *name = tfcl_lex_word(p);
    if (tfcl_accept(p, "=")) tfcl_parse_attr(p, name, attrs);
  }
}

void tfcl_parse_attr_dict(tfcl_parser *p, tfcl_attrs *attrs) {
  if (tfcl_accept(p, "{")) parse_entries(p, "}", attrs);
}

static void skip_scalar_type(tfcl_parser *p) {
  if (tfcl_peek(p, ":")) {
    tfcl_parser ahead = *p;  // In the pretty form, the colon may start the op's signature.
    tfcl_accept(&ahead, ":");
    if (!tfcl_peek_word(&ahead) || tfcl_peek(&ahead, "tensor")) return;
    *p = ahead;
    tfcl_lex_word(p);
  }
}

// Returns whether all of its entries were integers.
static bool parse_list(tfcl_parser *p, const char *closing, int_vector *list) {
  bool all_integers = true;
  for (int i = 0, ok = tfcl_enter_nesting(p); ok && tfcl_more_items(p, i, closing); i++) {
    if (tfcl_accept(p, "[")) {
      all_integers &= parse_list(p, "]", list);
    } else if (tfcl_peek_literal(p)) {
      tfcl_literal x = tfcl_lex_literal(p);
      all_integers &= x.form != TFCL_FLOATING && x.magnitude <= INT64_MAX;
      TFCL_PUSH(p->arena, *list, (int64_t)(x.negative ? 0 - x.magnitude : x.magnitude));
      skip_scalar_type(p);
    } else {
      tfcl_parse_attr(p, "", NULL);
      all_integers = false;
    }
  }
  tfcl_leave_nesting(p);
  return all_integers;
}

static void parse_layout(tfcl_parser *p, const char *name, tfcl_attrs *attrs) {
  int_vector axes = {0};
  for (tfcl_expect(p, "["); tfcl_more_items(p, axes.count, "]");) {
    int64_t axis = tfcl_accept(p, "b")   ? TFCL_HLO_BATCH
                   : tfcl_accept(p, "f") ? TFCL_HLO_FEATURE
                   : tfcl_accept(p, "i") ? TFCL_HLO_INPUT
                   : tfcl_accept(p, "o") ? TFCL_HLO_OUTPUT
                                         : tfcl_lex_integer(p);
    TFCL_PUSH(p->arena, axes, axis);
  }
  tfcl_append_attr(p, attrs, (tfcl_attr){name, .list = to_int_list(axes)});
}

void tfcl_parse_conv_dims(tfcl_parser *p, tfcl_attrs *attrs) {
  parse_layout(p, "input_layout", attrs);
  tfcl_expect(p, "x");
  parse_layout(p, "kernel_layout", attrs);
  tfcl_expect(p, "->");
  parse_layout(p, "output_layout", attrs);
}

// An enum such as `#stablehlo<precision HIGH>` becomes the string "HIGH".
static void parse_dialect_attr(tfcl_parser *p, tfcl_attr *attr, tfcl_attrs *attrs) {
  const char *kind = tfcl_lex_name(p, '#');
  if (!tfcl_peek(p, "<")) return;
  if (tfcl_is_one_of(kind, "stablehlo.gather stablehlo.scatter stablehlo.dot")) {
    tfcl_accept(p, "<");
    parse_entries(p, ">", attrs);
  } else if (tfcl_is_one_of(kind, "stablehlo.conv stablehlo")) {
    tfcl_accept(p, "<");
    if (tfcl_equal(kind, "stablehlo"))
      tfcl_lex_word(p), attr->string = tfcl_lex_word(p);
    else
      tfcl_parse_conv_dims(p, attrs);
    tfcl_expect(p, ">");
  } else {
    tfcl_skip_brackets(p);
  }
}

// Sets `real`. For an integer, also sets `integer` and a one-element `list`.
static void parse_number(tfcl_parser *p, tfcl_attr *attr) {
  tfcl_literal x = tfcl_lex_literal(p);
  attr->integer = (int64_t)(x.negative ? 0 - x.magnitude : x.magnitude), attr->real = x.real;
  if (x.form == TFCL_DECIMAL && x.magnitude <= INT64_MAX)
    attr->list = (tfcl_int_list){1, tfcl_arena_copy(p->arena, &attr->integer, sizeof(int64_t))};
  skip_scalar_type(p);
}

static void parse_value(tfcl_parser *p, tfcl_attr *attr, tfcl_attrs *attrs) {
  int_vector list = {0};
  if (tfcl_peek_literal(p)) {
    parse_number(p, attr);
  } else if (tfcl_accept(p, "[")) {
    if (parse_list(p, "]", &list)) attr->list = to_int_list(list);
  } else if (tfcl_accept(p, "array")) {
    tfcl_expect(p, "<"), tfcl_lex_word(p), tfcl_accept(p, ":");
    if (parse_list(p, ">", &list)) attr->list = to_int_list(list);
  } else if (tfcl_accept(p, "dense")) {
    tfcl_parse_dense(p, attr);
  } else if (tfcl_peek(p, "dense_resource")) {
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, p->at,
                    "dense_resource is not supported: print constants in full");
  } else if (tfcl_peek(p, "{")) {
    tfcl_parse_attr_dict(p, NULL);
  } else if (tfcl_peek(p, "#")) {
    parse_dialect_attr(p, attr, attrs);
  } else if (tfcl_peek(p, "@")) {
    attr->string = tfcl_lex_name(p, '@');
  } else if (tfcl_peek(p, "loc")) {
    tfcl_skip_location(p);
  } else if (tfcl_peek(p, "(")) {  // A function's type.
    tfcl_parse_types(p), tfcl_expect(p, "->"), tfcl_parse_types(p);
  } else {
    if (!tfcl_peek(p, "<") && (tfcl_peek_word(p) || tfcl_parse_expected(p, "an attribute")))
      attr->string = tfcl_lex_word(p);
    if (tfcl_peek(p, "<")) tfcl_skip_brackets(p);
  }
}

void tfcl_parse_attr(tfcl_parser *p, const char *name, tfcl_attrs *attrs) {
  tfcl_attr attr = {name};
  if (tfcl_enter_nesting(p)) parse_value(p, &attr, attrs);
  tfcl_leave_nesting(p);
  tfcl_append_attr(p, attrs, attr);
}

tfcl_hlo_types tfcl_parse_types(tfcl_parser *p) {
  tfcl_hlo_types types = {0};
  bool parenthesized = tfcl_accept(p, "(");
  while (parenthesized ? tfcl_more_items(p, types.count, ")") : !types.count) {
    tfcl_hlo_type type = tfcl_parse_type(p);
    TFCL_PUSH(p->arena, types, type);
    if (parenthesized) tfcl_parse_attr_dict(p, NULL);
  }
  return types;
}
