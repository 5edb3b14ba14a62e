// declarations.c: a recursive-descent parser. The text may come from a loaded graph, and its names
// are pasted into kernel source, so only identifiers and numbers are accepted.
#include "ops/custom/declarations.h"

#include <stdlib.h>
#include <string.h>

#include "base/system.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

typedef struct {
  tfcl_builder *b;
  const char *text, *at;
} parser;

static bool expect(parser *p, bool condition, const char *what) {
  return tfcl_require(p->b, condition, "expected %s at column %d of \"%s\"", what,
                      (int)(p->at - p->text) + 1, p->text);
}

static bool accept(parser *p, const char *token) {
  p->at += strspn(p->at, " \t\r\n");
  if (p->b->error || !tfcl_starts_with(p->at, token)) return false;
  p->at += strlen(token);
  return true;
}

static size_t name_length(const char *text) {
  return strspn(text, LETTERS) ? strspn(text, LETTERS "0123456789") : 0;
}

bool tfcl_is_identifier(const char *word) { return word && *word && !word[name_length(word)]; }

static const char *parse_name(parser *p, const char *what) {
  accept(p, "");
  size_t length = name_length(p->at);
  expect(p, length > 0, what);
  p->at += length;
  return tfcl_format(p->b->arena, "%.*s", (int)length, p->at - length);
}

static void parse_number(parser *p, int64_t *integer, double *real) {
  *real = (double)(*integer = accept(p, "true") || accept(p, "True"));
  if (*integer || accept(p, "false") || accept(p, "False")) return;
  char *end;
  *real = tfcl_parse_real(p->at, &end);
  *integer = strtoll(p->at, NULL, 10);
  expect(p, end > p->at, "a number");
  p->at = end;
}

static tfcl_attribute parse_list(parser *p) {
  TFCL_LIST(int64_t) integers = {0};
  TFCL_LIST(double) reals = {0};
  expect(p, accept(p, "["), "a list");
  while (!p->b->error && !accept(p, "]")) {
    expect(p, !reals.count || accept(p, ","), "a comma");
    if (accept(p, "]")) break;
    int at = TFCL_PUSH(p->b->arena, integers, 0);
    TFCL_PUSH(p->b->arena, reals, 0);
    parse_number(p, &integers.at[at], &reals.at[at]);
  }
  return (tfcl_attribute){.count = reals.count, integers.at, reals.at};
}

tfcl_declarations tfcl_parse_declarations(tfcl_builder *b, const char *text) {
  parser p = {b, text ? text : "", text ? text : ""};
  tfcl_declarations list = {0};
  while (accept(&p, "") && *p.at) {
    expect(&p, !list.count || accept(&p, ","), "a comma");
    tfcl_declaration d = {parse_name(&p, "a type")};
    d.is_list = accept(&p, "[]");
    d.name = parse_name(&p, "a name");
    if (accept(&p, "=")) {
      const char *start = p.at;
      if (d.is_list) d.value = parse_list(&p);
      if (!d.is_list) parse_number(&p, &d.value.integer, &d.value.real);
      d.literal = tfcl_format(b->arena, "%.*s", (int)(p.at - start), start);
    }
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
  static const char *const opencl_names[TFCL_DTYPE_COUNT] = {
      "bool", "char",  "short", "int",      "long",  "uchar", "ushort",
      "uint", "ulong", "half",  "bfloat16", "float", "double"};
  for (*dtype = 0; *dtype < TFCL_DTYPE_COUNT; ++*dtype)
    if (tfcl_equal(word, tfcl_dtype_name(*dtype)) || tfcl_equal(word, opencl_names[*dtype]))
      return true;
  *dtype = TFCL_BOOL;
  return false;
}
