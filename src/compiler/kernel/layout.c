// layout.c: evaluates layouts, in the compiler and in kernels.
#include "compiler/kernel/layout.h"

#include "compiler/kernel/notation.h"

void tfcl_add_digit(tfcl_digit *digits, int64_t count, int axis, int64_t step) {
  while (digits->count) digits++;
  if (count > 1) *digits = (tfcl_digit){(int)count, axis, (int)step};
}

int tfcl_digit_range(const tfcl_digit *digits) {
  int range = 1;
  for (; digits->count; digits++) range *= digits->count;
  return range;
}

int tfcl_coordinate(const tfcl_digit *digits, int index, int axis) {
  int sum = 0;
  for (; digits->count; index /= digits++->count)
    if (digits->axis == axis) sum += index % digits->count * digits->step;
  return sum;
}

tfcl_expr tfcl_k_coordinate(tfcl_kernel_builder *k, const tfcl_digit *digits, tfcl_expr index,
                            int axis) {
  tfcl_expr sum = INT(0);
  for (int below = 1; digits->count; below *= digits++->count)
    if (digits->axis == axis) sum = INDEX(MOD(DIV(index, below), digits->count), digits->step, sum);
  return sum;
}

tfcl_register_run tfcl_run_along(const tfcl_layout *layout, int axis, int max_length) {
  int spacing = 1;
  for (const tfcl_digit *digit = layout->registers; digit->count; spacing *= digit++->count)
    if (digit->axis == axis && digit->step == 1)
      return (tfcl_register_run){(int)tfcl_min_i64(digit->count, max_length), spacing};
  return (tfcl_register_run){1, 1};
}
