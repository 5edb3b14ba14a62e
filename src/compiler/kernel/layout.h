// layout.h: how a two-dimensional tile is spread over work-items and their registers.
//
// The index of a work-item, and that of a register, are each read as digits, least significant
// first. Each digit moves along one axis of the tile by a step, or along none if work-items have
// copies of the same elements. An element's coordinates are the sum of those moves.
#pragma once

#include "compiler/kernel/kernel.h"

enum { TFCL_NO_AXIS = -1, TFCL_MAX_DIGITS = 8 };

typedef struct {
  int count, axis, step;
} tfcl_digit;

typedef struct {
  tfcl_digit items[TFCL_MAX_DIGITS], registers[TFCL_MAX_DIGITS];  // Each ends with a count of 0.
} tfcl_layout;

// Appends a most significant digit, unless it has only one value.
void tfcl_add_digit(tfcl_digit *digits, int64_t count, int axis, int64_t step);

// How many work-items or registers the digits count.
int tfcl_digit_range(const tfcl_digit *digits);

// How far along `axis` the work-item or register `index` lies, and the same in a kernel.
int tfcl_coordinate(const tfcl_digit *digits, int index, int axis);
tfcl_expr tfcl_k_coordinate(tfcl_kernel_builder *k, const tfcl_digit *digits, tfcl_expr index,
                            int axis);

// Registers that hold consecutive elements: how many, and how far apart their indices are.
typedef struct {
  int length, spacing;
} tfcl_register_run;

tfcl_register_run tfcl_run_along(const tfcl_layout *layout, int axis, int max_length);
