// cycles.c: estimates how long a work-item runs on a GPU, from its instructions and the trip counts
// of its loops. Each branch counts as taken, and each loop is looked at in its middle iteration.
#include <math.h>

#include "compiler/kernel/instructions.h"
#include "compiler/kernel/kernel.h"
#include "ir/scalar.h"

enum {
  GUESSED_TRIPS = 256,  // Of a loop whose bounds are in memory.
  FLOAT64_FACTOR = 16,  // Consumer cards have few units for it, or emulate it.
  CYCLES_PER_GLOBAL_BYTE = 2,
};

// The value of the scalar index `x`, from those of earlier nodes. NaN stands for an unknown one.
static double index_value(const tfcl_kernel_builder *k, tfcl_expr x, const double *values) {
  double in[3] = {0}, sum = (double)x->imm;
  for (int i = 0; i < x->count; i++) {
    if (isnan(values[x->in[i]->id])) return NAN;
    if (i < 3) in[i] = values[x->in[i]->id];
    if (x->kind == TFCL_K_SUM) sum += (double)x->scales[i] * values[x->in[i]->id];
  }
  switch (x->kind) {
    case TFCL_K_CONST:
    case TFCL_K_ARG:
    case TFCL_K_SUM: return sum;
    case TFCL_K_ITEM: return 0;
    case TFCL_K_PRODUCT: return in[0] * in[1];
    case TFCL_K_QUOTIENT: {
      int bits = 8 * tfcl_dtype_size(k->index_type);
      double multiplier = in[1] < 0 ? in[1] + ldexp(1, bits) : in[1];
      return floor(x->count == 2 ? in[0] / in[1]
                                 : ldexp(in[0] * multiplier, 1 - bits - (int)in[2]));
    }
    case TFCL_K_REMAINDER: return fmod(in[0], in[1]);
    case TFCL_K_IN_BOUNDS: return in[0] >= 0 && in[0] < in[1];
    case TFCL_K_FOR: return in[0] + floor((in[1] - in[0]) / in[2] / 2) * in[2];
    case TFCL_K_APPLY: {
      tfcl_scalar operands[3], y;
      for (int i = 0; i < 3; i++) operands[i] = tfcl_scalar_of(TFCL_I64, in[i]);
      y = tfcl_apply_scalar(x->op, x->in[x->count - 1]->dtype, x->dtype, operands);
      return (double)y.i;
    }
    default: return NAN;
  }
}

static double cycles_of(tfcl_expr x) {
  int lanes = x->width * (x->dtype == TFCL_F64 ? FLOAT64_FACTOR : 1);
  switch (x->kind) {
    case TFCL_K_APPLY: return lanes * (double)tfcl_max_i64(tfcl_primitives[x->op].cost, 1);
    case TFCL_K_FMA: return lanes;
    case TFCL_K_CALL: return lanes * (double)tfcl_primitives[TFCL_POW].cost;
    // A matrix unit is at least twice as fast as FMAs.
    case TFCL_K_MMA: return x->width * ((const tfcl_matrix_unit *)x->callee)->sizes[2] / 2.;
    case TFCL_K_LOAD:
    case TFCL_K_STORE:
    case TFCL_K_ATOMIC_ADD:
      if (x->in[0]->space != TFCL_GLOBAL) return x->width;
      return CYCLES_PER_GLOBAL_BYTE * x->width * tfcl_dtype_size(x->dtype);
    case TFCL_K_PACK:
    case TFCL_K_EXTRACT:
    case TFCL_K_GET:
    case TFCL_K_SET: return 0;
    default: return x->kind > TFCL_K_BUFFER;
  }
}

static double runs_of(const tfcl_kernel_builder *k, tfcl_expr block, const double *runs) {
  return block == k->root ? 1 : runs[block->id];
}

static double cycles_in_group(const tfcl_kernel_builder *k, int64_t group, double *values,
                              double *runs) {
  double cycles = 0;
  for (int i = 0; i < k->nodes.count; i++) {
    tfcl_expr x = k->nodes.at[i];
    bool is_index = x->width == 1 && !x->space && !tfcl_dtype_in(x->dtype, TFCL_FLOATS);
    values[x->id] = x->kind == TFCL_K_GROUP ? (double)group
                    : is_index              ? index_value(k, x, values)
                                            : NAN;
    if (x->kind >= TFCL_K_FOR) runs[x->id] = runs_of(k, x->parent, runs);
    if (x->kind == TFCL_K_FOR) {
      double trips = (values[x->in[1]->id] - values[x->in[0]->id]) / values[x->in[2]->id];
      runs[x->id] *= isnan(trips) ? GUESSED_TRIPS : fmax(ceil(trips), 0);
    }
    cycles += runs_of(k, x->block, runs) * cycles_of(x);
  }
  return cycles;
}

// Under a causal mask, say, one end of the grid has the most work.
double tfcl_k_item_cycles(const tfcl_kernel_builder *k) {
  double *values = TFCL_NEW(k->arena, double, k->nodes.count), most = 1;
  double *runs = TFCL_NEW(k->arena, double, k->nodes.count);
  for (int half = 0; half <= 2; half++)
    most = fmax(most, cycles_in_group(k, (k->groups - 1) * half / 2, values, runs));
  return most;
}
