// attributes.c: reads attributes. Those of a kind that no op needs are passed over.
#include "stablehlo/parse/parser.h"

enum { MAX_ATTRS = 256 };

typedef TFCL_LIST(int64_t) integers;

static tfcl_int_list numbers_of(integers list) {
  static const int64_t none[1];
  return (tfcl_int_list){list.count, list.count ? list.at : none};
}

void tfcl_keep_attr(tfcl_reader *r, tfcl_attrs *attrs, tfcl_attr attr) {
  if (attrs && TFCL_PUSH(r->arena, *attrs, attr) == MAX_ATTRS)
    tfcl_read_fail(r, TFCL_UNIMPLEMENTED, r->at, "an op has at most %d attributes", MAX_ATTRS);
}

static void read_entries(tfcl_reader *r, const char *closing, tfcl_attrs *attrs) {
  for (int i = 0; tfcl_read_more(r, i, closing); i++) {
    const char *name = tfcl_read_word(r);
    if (tfcl_accept(r, "=")) tfcl_read_attr(r, name, attrs);
  }
}

void tfcl_read_dictionary(tfcl_reader *r, tfcl_attrs *attrs) {
  if (tfcl_accept(r, "{")) read_entries(r, "}", attrs);
}

static void skip_scalar_type(tfcl_reader *r) {
  if (tfcl_next_is(r, ":")) {
    tfcl_reader ahead = *r;  // In the pretty form, the op's own types may come here.
    tfcl_accept(&ahead, ":");
    if (!tfcl_next_is_word(&ahead) || tfcl_next_is(&ahead, "tensor")) return;
    *r = ahead;
    tfcl_read_word(r);
  }
}

// Returns whether all of its entries were integers.
static bool read_list(tfcl_reader *r, const char *closing, integers *list) {
  bool whole = true;
  for (int i = 0, fits = tfcl_read_enter(r); fits && tfcl_read_more(r, i, closing); i++) {
    if (tfcl_accept(r, "[")) {
      whole &= read_list(r, "]", list);
    } else if (tfcl_next_is_literal(r)) {
      tfcl_literal x = tfcl_read_literal(r);
      whole &= x.form != TFCL_REAL && x.magnitude <= INT64_MAX;
      TFCL_PUSH(r->arena, *list, (int64_t)(x.negative ? 0 - x.magnitude : x.magnitude));
      skip_scalar_type(r);
    } else {
      tfcl_read_attr(r, "", NULL);
      whole = false;
    }
  }
  tfcl_read_leave(r);
  return whole;
}

static void read_layout(tfcl_reader *r, const char *name, tfcl_attrs *attrs) {
  integers axes = {0};
  for (tfcl_expect(r, "["); tfcl_read_more(r, axes.count, "]");) {
    int64_t axis = tfcl_accept(r, "b")   ? TFCL_HLO_BATCH
                   : tfcl_accept(r, "f") ? TFCL_HLO_FEATURE
                   : tfcl_accept(r, "i") ? TFCL_HLO_INPUT
                   : tfcl_accept(r, "o") ? TFCL_HLO_OUTPUT
                                         : tfcl_read_integer(r);
    TFCL_PUSH(r->arena, axes, axis);
  }
  tfcl_keep_attr(r, attrs, (tfcl_attr){name, .list = numbers_of(axes)});
}

void tfcl_read_layouts(tfcl_reader *r, tfcl_attrs *attrs) {
  read_layout(r, "input_layout", attrs);
  tfcl_expect(r, "x");
  read_layout(r, "kernel_layout", attrs);
  tfcl_expect(r, "->");
  read_layout(r, "output_layout", attrs);
}

// `#stablehlo<precision HIGH>` is the string HIGH.
static void read_dialects(tfcl_reader *r, tfcl_attr *attr, tfcl_attrs *attrs) {
  const char *kind = tfcl_read_name(r, '#');
  if (!tfcl_next_is(r, "<")) return;
  if (tfcl_is_one_of(kind, "stablehlo.gather stablehlo.scatter stablehlo.dot")) {
    tfcl_accept(r, "<");
    read_entries(r, ">", attrs);
  } else if (tfcl_is_one_of(kind, "stablehlo.conv stablehlo")) {
    tfcl_accept(r, "<");
    if (tfcl_equal(kind, "stablehlo"))
      tfcl_read_word(r), attr->string = tfcl_read_word(r);
    else
      tfcl_read_layouts(r, attrs);
    tfcl_expect(r, ">");
  } else {
    tfcl_skip_group(r);
  }
}

// A number has `real`, and if it is whole also `integer` and a list of one.
static void read_number(tfcl_reader *r, tfcl_attr *attr) {
  tfcl_literal x = tfcl_read_literal(r);
  attr->integer = (int64_t)(x.negative ? 0 - x.magnitude : x.magnitude), attr->real = x.real;
  if (x.form == TFCL_WHOLE && x.magnitude <= INT64_MAX)
    attr->list = (tfcl_int_list){1, tfcl_arena_copy(r->arena, &attr->integer, sizeof(int64_t))};
  skip_scalar_type(r);
}

static void read_value(tfcl_reader *r, tfcl_attr *attr, tfcl_attrs *attrs) {
  integers list = {0};
  if (tfcl_next_is_literal(r)) {
    read_number(r, attr);
  } else if (tfcl_accept(r, "[")) {
    if (read_list(r, "]", &list)) attr->list = numbers_of(list);
  } else if (tfcl_accept(r, "array")) {
    tfcl_expect(r, "<"), tfcl_read_word(r), tfcl_accept(r, ":");
    if (read_list(r, ">", &list)) attr->list = numbers_of(list);
  } else if (tfcl_accept(r, "dense")) {
    tfcl_read_dense(r, attr);
  } else if (tfcl_next_is(r, "dense_resource")) {
    tfcl_read_fail(r, TFCL_UNIMPLEMENTED, r->at,
                   "dense_resource is not supported: print constants in full");
  } else if (tfcl_next_is(r, "{")) {
    tfcl_read_dictionary(r, NULL);
  } else if (tfcl_next_is(r, "#")) {
    read_dialects(r, attr, attrs);
  } else if (tfcl_next_is(r, "@")) {
    attr->string = tfcl_read_name(r, '@');
  } else if (tfcl_next_is(r, "loc")) {
    tfcl_skip_location(r);
  } else if (tfcl_next_is(r, "(")) {  // A function's type.
    tfcl_read_types(r), tfcl_expect(r, "->"), tfcl_read_types(r);
  } else {
    if (!tfcl_next_is(r, "<") && (tfcl_next_is_word(r) || tfcl_read_expected(r, "an attribute")))
      attr->string = tfcl_read_word(r);
    if (tfcl_next_is(r, "<")) tfcl_skip_group(r);
  }
}

void tfcl_read_attr(tfcl_reader *r, const char *name, tfcl_attrs *attrs) {
  tfcl_attr attr = {name};
  if (tfcl_read_enter(r)) read_value(r, &attr, attrs);
  tfcl_read_leave(r);
  tfcl_keep_attr(r, attrs, attr);
}

tfcl_hlo_types tfcl_read_types(tfcl_reader *r) {
  tfcl_hlo_types types = {0};
  bool listed = tfcl_accept(r, "(");
  while (listed ? tfcl_read_more(r, types.count, ")") : !types.count) {
    tfcl_tensor type = tfcl_read_type(r);
    TFCL_PUSH(r->arena, types, type);
    if (listed) tfcl_read_dictionary(r, NULL);
  }
  return types;
}
