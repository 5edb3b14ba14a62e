// base.h: small macros and arithmetic that every layer uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/platform.h"

#define TFCL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { TFCL_MAX_PATH = 4096 };  // Bytes.

static inline int64_t tfcl_min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tfcl_max_i64(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t tfcl_clamp(int64_t x, int64_t low, int64_t high) {
  return tfcl_max_i64(low, tfcl_min_i64(x, high));
}

// Both require a >= 0 and b > 0.
static inline int64_t tfcl_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t tfcl_round_up(int64_t a, int64_t b) { return tfcl_ceil_div(a, b) * b; }

static inline int64_t tfcl_gcd(int64_t a, int64_t b) { return b ? tfcl_gcd(b, a % b) : a; }

// The least power of two that is not below `x`.
static inline int64_t tfcl_power_of_two_from(int64_t x) {
  return x <= 1 ? 1 : INT64_C(2) << (63 - __builtin_clzll(x - 1));
}

// Sets of axes, operands and types are bit masks.
static inline bool tfcl_has_bit(uint32_t mask, int bit) { return bit < 32 && (mask >> bit & 1); }
