// tables.c: roots of unity, and the tables that hold them.
#include <math.h>

#include "ops/fourier/transform.h"

double tfcl_on_circle(int64_t step, int64_t steps, bool sine) {
  step = (step % steps + steps) % steps;
  int64_t quarters = (8 * step + steps) / (2 * steps);
  double angle = M_PI_2 * (double)(4 * step - quarters * steps) / (double)steps;
  quarters += sine ? 3 : 0;
  double value = quarters % 2 ? -sin(angle) : cos(angle);
  return quarters & 2 ? -value : value;
}

void tfcl_set_entry(tfcl_tensor *table, int64_t position, double value) {
  tfcl_store_scalar(table->dtype, table->data, position, (tfcl_scalar){.f = value});
}

tfcl_tensor tfcl_new_table(tfcl_builder *b, tfcl_dtype dtype, tfcl_shape shape) {
  return (tfcl_tensor){dtype, shape,
                       tfcl_arena_alloc(b->arena, tfcl_elements(&shape), tfcl_dtype_size(dtype))};
}

tfcl_value tfcl_table_constant(tfcl_builder *b, const tfcl_tensor *table) {
  return tfcl_constant(b, table->dtype, table->shape, table->data);
}
