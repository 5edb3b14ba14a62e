// text.h: a string buffer that grows in an arena, and string helpers.
#pragma once

#include "base/arena.h"

typedef struct {
  tfcl_arena *arena;
  char *data;  // Always terminated; null while nothing has been written.
  size_t length, capacity;
} tfcl_strbuf;  // Start from {.arena = arena}.

void tfcl_append(tfcl_strbuf *text, const void *bytes, size_t length);
void tfcl_appendf(tfcl_strbuf *text, const char *format, ...) TFCL_PRINTF(2, 3);
void tfcl_vappendf(tfcl_strbuf *text, const char *format, va_list args) TFCL_PRINTF(2, 0);

// The buffer's contents; never null.
const char *tfcl_string(const tfcl_strbuf *text);

char *tfcl_format(tfcl_arena *arena, const char *format, ...) TFCL_PRINTF(2, 3);

// Changes only ASCII letters, whatever the locale is: in Turkish, 'I' does not become 'i'.
void tfcl_to_lower(char *text);

bool tfcl_equal(const char *a, const char *b);
bool tfcl_starts_with(const char *text, const char *prefix);

// Copies the next field of `*list`, without surrounding whitespace, and moves past its separator.
// Returns false if the list is empty.
bool tfcl_next_field(const char **list, const char *separators, char *field, size_t capacity);

// Whether `word` is one of the space-separated `words`.
bool tfcl_is_one_of(const char *word, const char *words);
