// key.h: serializes values into a cache key. Each is prefixed by its length, so that different
// lists of values never give the same bytes.
#pragma once

#include <string.h>

#include "base/map.h"
#include "base/text.h"

static inline void tfcl_key_number(tfcl_strbuf *key, int64_t number) {
  tfcl_append(key, &number, sizeof number);
}

static inline void tfcl_key_bytes(tfcl_strbuf *key, const void *bytes, size_t length) {
  tfcl_key_number(key, (int64_t)length);
  tfcl_append(key, bytes, length);
}

// A null string counts as an empty one.
static inline void tfcl_key_string(tfcl_strbuf *key, const char *string) {
  tfcl_key_bytes(key, string, string ? strlen(string) : 0);
}

static inline tfcl_fingerprint tfcl_key_fingerprint(const tfcl_strbuf *key) {
  return tfcl_fingerprint_of(key->data, key->length);
}
