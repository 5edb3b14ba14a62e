// lexer.c: the tokens of MLIR text, and error reporting with source locations.
#include <string.h>

#include "base/system.h"
#include "stablehlo/parse/parser.h"

// <ctype.h> is avoided because it depends on the process's locale.
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static bool is_letter(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_'; }
static bool is_word_char(char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '$'; }

void tfcl_lex_seek(tfcl_parser *p, const char *loc) {
  for (loc += strspn(loc, " \t\r\n\f\v"); loc[0] == '/' && loc[1] == '/';) {
    loc += strcspn(loc, "\r\n");
    loc += strspn(loc, " \t\r\n\f\v");
  }
  p->at = p->error ? p->end : loc;
}

bool tfcl_parse_fail(tfcl_parser *p, tfcl_code code, const char *loc, const char *format, ...) {
  if (p->error) return false;
  tfcl_strbuf message = {.arena = p->arena};
  tfcl_appendf(&message, "%s: ", tfcl_hlo_location_text(p->arena, p->ast->text, loc));
  va_list args;
  va_start(args, format);
  tfcl_vappendf(&message, format, args);
  va_end(args);
  p->code = code, p->error = message.data, p->at = p->end;
  return false;
}

bool tfcl_parse_expected(tfcl_parser *p, const char *what) {
  if (p->error) return false;
  int length = 0;
  while (length < 24 && p->at[length] > ' ' && p->at[length] <= '~') length++;
  const char *found = p->at == p->end ? "the end of the text"
                      : length        ? tfcl_format(p->arena, "\"%.*s\"", length, p->at)
                                      : tfcl_format(p->arena, "the byte 0x%02X", *p->at & 0xFF);
  return tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, p->at, "expected %s, found %s", what, found);
}

bool tfcl_peek(const tfcl_parser *p, const char *token) {
  size_t length = strlen(token);
  return strncmp(p->at, token, length) == 0 && !(is_letter(*token) && is_word_char(p->at[length]));
}

bool tfcl_accept(tfcl_parser *p, const char *token) {
  if (!tfcl_peek(p, token)) return false;
  tfcl_lex_seek(p, p->at + strlen(token));
  return true;
}

bool tfcl_expect(tfcl_parser *p, const char *token) {
  return tfcl_accept(p, token) || tfcl_parse_expected(p, tfcl_format(p->arena, "\"%s\"", token));
}

bool tfcl_more_items(tfcl_parser *p, int index, const char *closing) {
  if (p->error || tfcl_accept(p, closing)) return false;
  return !index || tfcl_accept(p, ",") ||
         tfcl_parse_expected(p, tfcl_format(p->arena, "\",\" or \"%s\"", closing));
}

bool tfcl_enter_nesting(tfcl_parser *p) {
  if (++p->depth > TFCL_HLO_MAX_NESTING)
    tfcl_parse_fail(p, TFCL_UNIMPLEMENTED, p->at, "this is nested over %d deep",
                    TFCL_HLO_MAX_NESTING);
  return !p->error;
}

// Consumes the string at the cursor, and returns a pointer to its closing quote.
static const char *skip_string(tfcl_parser *p) {
  const char *at = p->at + 1;
  while (*(at += strcspn(at, "\"\\\r\n")) == '\\' && at[1]) at += 2;
  if (*at != '"') tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, p->at, "unterminated string");
  tfcl_lex_seek(p, p->error ? p->end : at + 1);
  return at;
}

static const char *copy_text(tfcl_parser *p, const char *from, const char *to) {
  char *copy = tfcl_arena_alloc(p->arena, to - from + 1, 1);
  return memcpy(copy, from, to - from);
}

bool tfcl_peek_word(const tfcl_parser *p) { return is_letter(*p->at) || *p->at == '"'; }

// An SSA name may contain a minus, as in %c-1_i32, but is never quoted.
static const char *lex_identifier(tfcl_parser *p, bool is_ssa) {
  const char *from = p->at, *to = from;
  if (*from == '"' && !is_ssa) return copy_text(p, from + 1, skip_string(p));
  while (is_word_char(*to) || (is_ssa && *to == '-')) to++;
  if (to == from) tfcl_parse_expected(p, "a name");
  tfcl_lex_seek(p, to);
  return copy_text(p, from, to);
}

const char *tfcl_lex_word(tfcl_parser *p) {
  if (!tfcl_peek_word(p)) tfcl_parse_expected(p, "a name");
  return lex_identifier(p, false);
}

const char *tfcl_lex_name(tfcl_parser *p, char sigil) {
  if (*p->at == sigil)
    p->at++;
  else
    tfcl_parse_expected(p, tfcl_format(p->arena, "a name with \"%c\"", sigil));
  return lex_identifier(p, sigil == '%');
}

bool tfcl_peek_literal(const tfcl_parser *p) {
  return is_digit(p->at[*p->at == '-']) || tfcl_peek(p, "true") || tfcl_peek(p, "false");
}

static double lex_float(tfcl_parser *p) {
  char *end;
  double real = tfcl_parse_real(p->at, &end);
  tfcl_lex_seek(p, end);
  return real;
}

tfcl_literal tfcl_lex_literal(tfcl_parser *p) {
  if (tfcl_accept(p, "true")) return (tfcl_literal){.magnitude = 1, .real = 1};
  if (tfcl_accept(p, "false")) return (tfcl_literal){0};
  if (!tfcl_peek_literal(p)) return tfcl_parse_expected(p, "a number"), (tfcl_literal){0};
  tfcl_literal x = {.negative = *p->at == '-'};
  const char *at = p->at + x.negative;
  if (at[0] == '0' && at[1] == 'x') x.form = TFCL_HEXADECIMAL, at += 2;
  const char *end = at + strspn(at, x.form ? "0123456789abcdefABCDEF" : "0123456789");
  if (!x.form && (*end == '.' || *end == 'e' || *end == 'E'))
    return (tfcl_literal){TFCL_FLOATING, x.negative, .real = lex_float(p)};
  bool fits = at < end;
  for (; at < end && fits; at++)
    fits = !__builtin_mul_overflow(x.magnitude, x.form ? 16 : 10, &x.magnitude) &&
           !__builtin_add_overflow(x.magnitude, is_digit(*at) ? *at - '0' : (*at | 32) - 'a' + 10,
                                   &x.magnitude);
  if (!fits) tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, p->at, "expected a 64-bit number");
  x.real = x.negative ? -(double)x.magnitude : (double)x.magnitude;
  tfcl_lex_seek(p, end);
  return x;
}

int64_t tfcl_lex_integer(tfcl_parser *p) {
  const char *loc = p->at;
  tfcl_literal x = tfcl_lex_literal(p);
  if (x.form == TFCL_FLOATING)
    tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, loc, "expected an integer");
  int64_t magnitude = x.magnitude > INT64_MAX ? INT64_MAX : (int64_t)x.magnitude;
  return x.negative ? -magnitude : magnitude;
}

void tfcl_skip_brackets(tfcl_parser *p) {
  const char *opening = p->at;
  int64_t depth = 0;
  do {
    if (!*p->at) tfcl_parse_fail(p, TFCL_INVALID_ARGUMENT, opening, "unbalanced bracket");
    if (*p->at == '"') {
      skip_string(p);
    } else if (!p->error && !tfcl_accept(p, "->")) {
      depth += (strchr("([{<", *p->at) != NULL) - (strchr(")]}>", *p->at) != NULL);
      tfcl_lex_seek(p, p->at + 1);
    }
  } while (depth > 0 && !p->error);
}

void tfcl_skip_location(tfcl_parser *p) {
  if (!tfcl_accept(p, "loc")) return;
  if (tfcl_peek(p, "(") || tfcl_parse_expected(p, "\"(\"")) tfcl_skip_brackets(p);
}
