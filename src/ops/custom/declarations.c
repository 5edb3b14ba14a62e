// declarations.c: a reader by recursive descent. The text may come from a loaded graph and its
// names go into source, so nothing but names and numbers gets through.
#include "ops/custom/declarations.h"

#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

typedef struct {
  tfcl_builder *b;
  const char *text, *at;
} reader;

static bool expect(reader *r, bool condition, const char *what) {
  return tfcl_require(r->b, condition, "expected %s at column %d of \"%s\"", what,
                      (int)(r->at - r->text) + 1, r->text);
}

static bool take(reader *r, const char *token) {
  r->at += strspn(r->at, " \t\r\n");
  if (r->b->error || !tfcl_starts_with(r->at, token)) return false;
  r->at += strlen(token);
  return true;
}

static size_t name_length(const char *text) {
  return strspn(text, LETTERS) ? strspn(text, LETTERS "0123456789") : 0;
}

bool tfcl_is_identifier(const char *word) { return word && *word && !word[name_length(word)]; }

static const char *read_name(reader *r, const char *what) {
  take(r, "");
  size_t length = name_length(r->at);
  expect(r, length > 0, what);
  r->at += length;
  return tfcl_format(r->b->arena, "%.*s", (int)length, r->at - length);
}

static void read_number(reader *r, int64_t *integer, double *real) {
  *real = (double)(*integer = take(r, "true"));
  if (*integer || take(r, "false")) return;
  char *end;
  *real = tfcl_parse_real(r->at, &end);
  *integer = strtoll(r->at, NULL, 10);
  expect(r, end > r->at, "a number");
  r->at = end;
}

static tfcl_attribute read_list(reader *r) {
  TFCL_LIST(int64_t) integers = {0};
  TFCL_LIST(double) reals = {0};
  expect(r, take(r, "["), "a list");
  while (!r->b->error && !take(r, "]")) {
    expect(r, !reals.count || take(r, ","), "a comma");
    int at = TFCL_PUSH(r->b->arena, integers, 0);
    TFCL_PUSH(r->b->arena, reals, 0);
    read_number(r, &integers.at[at], &reals.at[at]);
  }
  return (tfcl_attribute){.count = reals.count, integers.at, reals.at};
}

tfcl_declarations tfcl_parse_declarations(tfcl_builder *b, const char *text) {
  reader r = {b, text ? text : "", text ? text : ""};
  tfcl_declarations list = {0};
  while (take(&r, "") && *r.at) {
    expect(&r, !list.count || take(&r, ","), "a comma");
    tfcl_declaration d = {read_name(&r, "a type")};
    d.is_list = take(&r, "[]");
    d.name = read_name(&r, "a name");
    d.has_value = take(&r, "=");
    if (d.has_value && d.is_list) d.value = read_list(&r);
    if (d.has_value && !d.is_list) read_number(&r, &d.value.integer, &d.value.real);
    tfcl_require(b, !tfcl_find_declaration(&list, d.name), "the name %s is repeated", d.name);
    TFCL_PUSH(b->arena, list, d);
  }
  return list;
}

tfcl_declaration *tfcl_find_declaration(const tfcl_declarations *list, const char *name) {
  for (int i = 0; i < list->count; i++)
    if (tfcl_equal(list->at[i].name, name)) return &list->at[i];
  return NULL;
}

bool tfcl_parse_dtype(const char *word, tfcl_dtype *dtype) {
  static const char *const in_opencl[TFCL_DTYPE_COUNT] = {
      "bool", "char",  "short", "int",      "long",  "uchar", "ushort",
      "uint", "ulong", "half",  "bfloat16", "float", "double"};
  for (*dtype = 0; *dtype < TFCL_DTYPE_COUNT; ++*dtype)
    if (tfcl_equal(word, tfcl_dtype_name(*dtype)) || tfcl_equal(word, in_opencl[*dtype]))
      return true;
  *dtype = TFCL_BOOL;
  return false;
}
