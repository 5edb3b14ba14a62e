// text.c: the string buffer, and string parsing and comparison.
#include "base/text.h"

#include <stdio.h>
#include <string.h>

// Grows the string by `length` bytes, with space for a terminator. Returns the first new byte.
static char *extend(tfcl_strbuf *text, size_t length) {
  if (text->length + length >= text->capacity) {
    size_t capacity = 2 * text->length + length + 1;
    char *data = tfcl_arena_alloc(text->arena, capacity, 1);
    if (text->length) memcpy(data, text->data, text->length);
    text->data = data;
    text->capacity = capacity;
  }
  text->length += length;
  return text->data + text->length - length;
}

void tfcl_append(tfcl_strbuf *text, const void *bytes, size_t length) {
  if (length) memcpy(extend(text, length), bytes, length);
}

void tfcl_vappendf(tfcl_strbuf *text, const char *format, va_list args) {
  va_list copy;
  va_copy(copy, args);
  int length = vsnprintf(NULL, 0, format, copy);
  va_end(copy);
  if (length >= 0) (void)vsnprintf(extend(text, length), length + 1, format, args);
}

void tfcl_appendf(tfcl_strbuf *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  tfcl_vappendf(text, format, args);
  va_end(args);
}

const char *tfcl_string(const tfcl_strbuf *text) { return text->data ? text->data : ""; }

char *tfcl_format(tfcl_arena *arena, const char *format, ...) {
  tfcl_strbuf text = {.arena = arena};
  va_list args;
  va_start(args, format);
  tfcl_vappendf(&text, format, args);
  va_end(args);
  return text.data;
}

bool tfcl_equal(const char *a, const char *b) { return strcmp(a, b) == 0; }

bool tfcl_starts_with(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

void tfcl_to_lower(char *text) {
  for (; *text; text++)
    if (*text >= 'A' && *text <= 'Z') *text += 'a' - 'A';
}

bool tfcl_next_field(const char **list, const char *separators, char *field, size_t capacity) {
  if (!**list) return false;
  const char *start = *list, *end = start + strcspn(start, separators);
  *list = end + (*end != '\0');
  while (start < end && strchr(" \t\r\n", *start)) start++;
  while (start < end && strchr(" \t\r\n", end[-1])) end--;
  return snprintf(field, capacity, "%.*s", (int)(end - start), start) >= 0;
}

bool tfcl_is_one_of(const char *word, const char *words) {
  size_t length = strlen(word);
  while (*words) {
    size_t next = strcspn(words, " ");
    if (next == length && memcmp(word, words, length) == 0) return true;
    words += next + (words[next] == ' ');
  }
  return false;
}
