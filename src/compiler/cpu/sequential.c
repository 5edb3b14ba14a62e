// sequential.c: scans and scatters for CPUs. Each result is combined in order by one task, so its
// bits are those of TensorFlow's own kernels.
#include "compiler/cpu/cpu.h"
#include "compiler/cpu/ranges.h"

enum { TASK_ELEMENTS = 32768, COLUMNS_PER_TASK = 512, MIN_SHARED_WIDTH = 8, LISTED_UPDATES = 256 };

// out[i] = op(x[i], y[i]) for i below `count`.
static void combine_rows(tfcl_kernel_builder *k, tfcl_opcode op, tfcl_expr out, tfcl_expr x,
                         tfcl_expr y, tfcl_expr count) {
  int width = k->target->vector_width;
  tfcl_expr from = INT(0), to = SUB(count, MOD(count, width));
  for (int stage = 0; stage < 2; stage++, from = to, to = count, width = 1) {
    FOR_UNROLLED (i, from, to, width, TFCL_SCALAR_LOOP) {
      tfcl_expr first = LOAD(x, i, width);
      STORE(out, i, tfcl_k_binary(k, op, first, LOAD(y, i, width)));
    }
  }
}

static void scan_rows(tfcl_kernel_builder *k, tfcl_value x) {
  tfcl_opcode op = x->reduction.combiner;
  tfcl_expr length = SIZE(x->shape.dims[1]);
  FOR_EACH (line, x->shape.dims[0], tfcl_ceil_div(TASK_ELEMENTS, x->shape.dims[1])) {
    VARIABLE(total, tfcl_k_identity(k, op, x->dtype, 1));
    FOR (i, MUL(line, length), INDEX(line, length, length), 1) {
      SET(total, tfcl_k_binary(k, op, GET(total), LOAD(OPERAND(0), i, 1)));
      STORE(OPERAND(1), i, GET(total));
    }
  }
}

static void scan_columns(tfcl_kernel_builder *k, tfcl_value x) {
  const int64_t *dims = x->shape.dims;
  int64_t count = tfcl_ceil_div(dims[2], COLUMNS_PER_TASK), block_size = dims[1] * dims[2] / count;
  tfcl_expr length = SIZE(dims[1]), inner = SIZE(dims[2]), blocks = SIZE(count);
  FOR_EACH (block, dims[0] * count, tfcl_ceil_div(TASK_ELEMENTS, block_size)) {
    LET(left, MUL(MOD(block, blocks), COLUMNS_PER_TASK));
    LET(columns, MIN(COLUMNS_PER_TASK, SUB(inner, left)));
    LET(start, INDEX(MUL(DIV(block, blocks), length), inner, left));
    tfcl_expr in = OFFSET(OPERAND(0), start), out = OFFSET(OPERAND(1), start);
    combine_rows(k, TFCL_REPLACE, out, in, in, columns);
    FOR (i, 1, length, 1) {
      tfcl_expr row = MUL(i, inner);
      combine_rows(k, x->reduction.combiner, OFFSET(out, row), OFFSET(out, SUB(row, inner)),
                   OFFSET(in, row), columns);
    }
  }
}

void tfcl_schedule_cpu_scan(tfcl_kernel_builder *k, tfcl_value x) {
  (x->shape.dims[2] == 1 ? scan_rows : scan_columns)(k, x);
}

static tfcl_expr is_owned(tfcl_emitter *e, tfcl_expr update, tfcl_expr from, tfcl_expr rows) {
  tfcl_kernel_builder *k = e->k;
  tfcl_expr offset =
      OP(SUB, CONVERT(tfcl_scatter_row(e, update), TFCL_U64), CONVERT(from, TFCL_U64));
  return OP(LT, offset, CONVERT(rows, TFCL_U64));
}

static void apply_update(tfcl_emitter *e, tfcl_opcode op, tfcl_expr update, tfcl_expr width) {
  tfcl_kernel_builder *k = e->k;
  LET(row, OFFSET(OPERAND(1), MUL(CONVERT(tfcl_scatter_row(e, update), k->index_type), width)));
  tfcl_iteration at = {.width = 1};
  tfcl_place(e, &at, TFCL_LOOP_PARALLEL, update, 1);
  tfcl_range columns = {TFCL_LOOP_N, INT(0), width, true};
  FOR_RUNS (e, at, columns) {
    SWEEP (e, at, columns, k->target->vector_width) {
      tfcl_expr term = tfcl_evaluate(e, &at, e->nest->stores.at->value);
      tfcl_expr old = tfcl_load_lanes(k, &at, row, columns.offset);
      tfcl_store_lanes(k, &at, row, columns.offset, tfcl_k_binary(k, op, old, term));
    }
  }
}

// Each task owns a range of the result's rows, and reads every index. It lists its own updates
// without a branch, which would often be mispredicted. For short rows one task is faster.
void tfcl_schedule_cpu_scatter(tfcl_emitter *e, tfcl_value x, bool in_place) {
  tfcl_kernel_builder *k = e->k;
  const int64_t *dims = x->shape.dims;
  int64_t owned = tfcl_ceil_div(dims[0], dims[1] < MIN_SHARED_WIDTH ? 1 : k->target->compute_units);
  tfcl_expr step = SIZE(owned), width = dims[1] == 1 ? INT(1) : SIZE(dims[1]);
  tfcl_expr count = SIZE(tfcl_size(x->in[1]));
  LET(from, MUL(tfcl_k_launch(k, tfcl_ceil_div(dims[0], owned), 1), step));
  LET(rows, MIN(step, SUB(SIZE(dims[0]), from)));
  tfcl_expr old = OFFSET(OPERAND(0), MUL(from, width));
  combine_rows(k, TFCL_REPLACE, OFFSET(OPERAND(1), MUL(from, width)), old, old,
               MUL(MUL(rows, width), SIZE(!in_place)));
  if (dims[1] == 1) {
    FOR (update, 0, count, 1)
      IF (is_owned(e, update, from, rows)) apply_update(e, x->reduction.combiner, update, width);
    return;
  }
  tfcl_expr list = tfcl_k_private(k, k->index_type, LISTED_UPDATES);
  FOR (first, 0, count, LISTED_UPDATES) {
    VARIABLE(listed, 0);
    FOR_UNROLLED (update, first, END(first, LISTED_UPDATES, count), 1, TFCL_SCALAR_LOOP) {
      STORE(list, GET(listed), update);
      SET(listed, OP(ADD, GET(listed), CONVERT(is_owned(e, update, from, rows), k->index_type)));
    }
    FOR_UNROLLED (entry, 0, GET(listed), 1, TFCL_SCALAR_LOOP)
      apply_update(e, x->reduction.combiner, MAX(LOAD(list, entry, 1), 0), width);
  }
}
