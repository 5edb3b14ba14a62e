// lexer.c: the tokens of MLIR's text, and the positions of errors.
#include <string.h>

#include "stablehlo/parse/parser.h"

// Not those of <ctype.h>, which follow the process's locale.
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static bool is_in_word(char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '$'; }

void tfcl_read_from(tfcl_reader *r, const char *place) {
  for (place += strspn(place, " \t\r\n\f\v"); place[0] == '/' && place[1] == '/';) {
    place += strcspn(place, "\r\n");
    place += strspn(place, " \t\r\n\f\v");
  }
  r->at = r->error ? r->end : place;
}

bool tfcl_read_fail(tfcl_reader *r, tfcl_code code, const char *place, const char *format, ...) {
  if (r->error) return false;
  tfcl_strbuf message = {.arena = r->arena};
  tfcl_appendf(&message, "%s: ", tfcl_hlo_position(r->arena, r->syntax->text, place));
  va_list args;
  va_start(args, format);
  tfcl_vappendf(&message, format, args);
  va_end(args);
  r->code = code, r->error = message.data, r->at = r->end;
  return false;
}

bool tfcl_read_expected(tfcl_reader *r, const char *what) {
  if (r->error) return false;
  int length = 0;
  while (length < 24 && r->at[length] > ' ' && r->at[length] <= '~') length++;
  const char *found = r->at == r->end ? "the end of the text"
                      : length        ? tfcl_format(r->arena, "\"%.*s\"", length, r->at)
                                      : tfcl_format(r->arena, "the byte 0x%02X", *r->at & 0xFF);
  return tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, r->at, "expected %s, found %s", what, found);
}

bool tfcl_next_is(const tfcl_reader *r, const char *token) {
  size_t length = strlen(token);
  return strncmp(r->at, token, length) == 0 && !(is_letter(*token) && is_in_word(r->at[length]));
}

bool tfcl_accept(tfcl_reader *r, const char *token) {
  if (!tfcl_next_is(r, token)) return false;
  tfcl_read_from(r, r->at + strlen(token));
  return true;
}

bool tfcl_expect(tfcl_reader *r, const char *token) {
  return tfcl_accept(r, token) || tfcl_read_expected(r, tfcl_format(r->arena, "\"%s\"", token));
}

bool tfcl_read_more(tfcl_reader *r, int index, const char *closing) {
  if (r->error || tfcl_accept(r, closing)) return false;
  return !index || tfcl_accept(r, ",") ||
         tfcl_read_expected(r, tfcl_format(r->arena, "\",\" or \"%s\"", closing));
}

bool tfcl_read_enter(tfcl_reader *r) {
  if (++r->depth > TFCL_HLO_MAX_NESTING)
    tfcl_read_fail(r, TFCL_UNIMPLEMENTED, r->at, "this is nested over %d deep",
                   TFCL_HLO_MAX_NESTING);
  return !r->error;
}

// Returns the closing quote of the string that is next, and passes it.
static const char *pass_string(tfcl_reader *r) {
  const char *at = r->at + 1;
  while (*(at += strcspn(at, "\"\\\r\n")) == '\\' && at[1]) at += 2;
  if (*at != '"') tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, r->at, "this string has no end");
  tfcl_read_from(r, r->error ? r->end : at + 1);
  return at;
}

static const char *take(tfcl_reader *r, const char *from, const char *to) {
  char *copy = tfcl_arena_alloc(r->arena, to - from + 1, 1);
  return memcpy(copy, from, to - from);
}

bool tfcl_next_is_word(const tfcl_reader *r) { return is_letter(*r->at) || *r->at == '"'; }

static const char *read_characters(tfcl_reader *r) {
  const char *from = r->at, *to = from;
  if (*from == '"') return take(r, from + 1, pass_string(r));
  while (is_in_word(*to)) to++;
  if (to == from) tfcl_read_expected(r, "a name");
  tfcl_read_from(r, to);
  return take(r, from, to);
}

const char *tfcl_read_word(tfcl_reader *r) {
  if (!tfcl_next_is_word(r)) tfcl_read_expected(r, "a name");
  return read_characters(r);
}

const char *tfcl_read_name(tfcl_reader *r, char sign) {
  if (*r->at == sign)
    r->at++;
  else
    tfcl_read_expected(r, tfcl_format(r->arena, "a name with \"%c\"", sign));
  const char *from = r->at, *to = from;
  if (sign != '%') return read_characters(r);
  while (is_in_word(*to) || *to == '-') to++;  // As in %c-1_i32.
  if (to == from) tfcl_read_expected(r, "a name");
  tfcl_read_from(r, to);
  return take(r, from, to);
}

bool tfcl_next_is_literal(const tfcl_reader *r) {
  return is_digit(r->at[*r->at == '-']) || tfcl_next_is(r, "true") || tfcl_next_is(r, "false");
}

static double read_real(tfcl_reader *r) {
  char *end;
  double real = tfcl_parse_real(r->at, &end);
  tfcl_read_from(r, end);
  return real;
}

tfcl_literal tfcl_read_literal(tfcl_reader *r) {
  if (tfcl_accept(r, "true")) return (tfcl_literal){.magnitude = 1, .real = 1};
  if (tfcl_accept(r, "false")) return (tfcl_literal){0};
  if (!tfcl_next_is_literal(r)) return tfcl_read_expected(r, "a number"), (tfcl_literal){0};
  tfcl_literal x = {.negative = *r->at == '-'};
  const char *at = r->at + x.negative;
  if (at[0] == '0' && at[1] == 'x') x.form = TFCL_HEXADECIMAL, at += 2;
  const char *end = at + strspn(at, x.form ? "0123456789abcdefABCDEF" : "0123456789");
  if (!x.form && (*end == '.' || *end == 'e' || *end == 'E'))
    return (tfcl_literal){TFCL_REAL, x.negative, .real = read_real(r)};
  bool fits = at < end;
  for (; at < end && fits; at++)
    fits = !__builtin_mul_overflow(x.magnitude, x.form ? 16 : 10, &x.magnitude) &&
           !__builtin_add_overflow(x.magnitude, is_digit(*at) ? *at - '0' : (*at | 32) - 'a' + 10,
                                   &x.magnitude);
  if (!fits) tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, r->at, "this is no number of 64 bits");
  x.real = x.negative ? -(double)x.magnitude : (double)x.magnitude;
  tfcl_read_from(r, end);
  return x;
}

int64_t tfcl_read_integer(tfcl_reader *r) {
  const char *place = r->at;
  tfcl_literal x = tfcl_read_literal(r);
  if (x.form == TFCL_REAL) tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, place, "expected an integer");
  int64_t magnitude = x.magnitude > INT64_MAX ? INT64_MAX : (int64_t)x.magnitude;
  return x.negative ? -magnitude : magnitude;
}

void tfcl_skip_group(tfcl_reader *r) {
  const char *opening = r->at;
  int64_t depth = 0;
  do {
    if (!*r->at) tfcl_read_fail(r, TFCL_INVALID_ARGUMENT, opening, "this bracket is never closed");
    if (*r->at == '"') {
      pass_string(r);
    } else if (!r->error && !tfcl_accept(r, "->")) {
      depth += (strchr("([{<", *r->at) != NULL) - (strchr(")]}>", *r->at) != NULL);
      tfcl_read_from(r, r->at + 1);
    }
  } while (depth > 0 && !r->error);
}

void tfcl_skip_location(tfcl_reader *r) {
  if (!tfcl_accept(r, "loc")) return;
  if (tfcl_next_is(r, "("))
    tfcl_skip_group(r);
  else
    tfcl_read_expected(r, "\"(\"");
}
