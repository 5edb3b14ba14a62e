// unfusible.c: the primitives that fuse with nothing. Each has one template for both schedules: a
// CPU gets a few work-items with much work each, and a GPU many with little.
#include "compiler/codegen/winograd.h"

extern const char tfcl_merge_cl[], tfcl_random_cl[], tfcl_scan_cl[], tfcl_scatter_cl[];

enum { CPU_STEPS = 256, ITEMS_PER_GPU_UNIT = 1024 };

static void emit_random(tfcl_emitter *e, tfcl_value x) {
  int width = tfcl_on_cpu(e->target) ? 8 : 1, steps = tfcl_on_cpu(e->target) ? CPU_STEPS : 1;
  tfcl_launch_items(e, tfcl_ceil_div(tfcl_size(x), 4L * width * steps));
  const char *offset = "block";
  if (x->spacing)
    offset = TFCL_EXPAND(e, "block / $ROW * $SPACING + block % $ROW",
                         TFCL_NUMBER(ROW, x->shape.dims[1] / 4), TFCL_NUMBER(SPACING, x->spacing));
  TFCL_EMIT(e, tfcl_random_cl, {"OFFSET", offset}, {"N", tfcl_width_suffix(e, width)},
            TFCL_NUMBER(WIDTH, width), TFCL_NUMBER(STEPS, steps),
            {"LANES", tfcl_on_cpu(e->target) ? "(ulong8)(0, 1, 2, 3, 4, 5, 6, 7)" : "0"},
            TFCL_SIZE(WORDS, tfcl_size(x)));
}

static void emit_scan(tfcl_emitter *e, tfcl_value x) {
  int64_t lines = x->shape.dims[0] * x->shape.dims[2], steps = tfcl_on_cpu(e->target) ? 16 : 1;
  tfcl_launch_items(e, tfcl_ceil_div(lines, steps));
  TFCL_EMIT(e, tfcl_scan_cl, {"T", tfcl_cl_type(e, x->dtype, 1)},
            {"COMBINE", tfcl_combine(e, x->reduction.combiner, x->dtype, 1, "acc", "term")},
            TFCL_NUMBER(STEPS, steps), TFCL_SIZE(LINES, lines), TFCL_SIZE(LENGTH, x->shape.dims[1]),
            TFCL_SIZE(INNER, x->shape.dims[2]));
}

static void emit_merge(tfcl_emitter *e, tfcl_value x) {
  int64_t steps = tfcl_on_cpu(e->target) ? 16 * CPU_STEPS : 4;
  tfcl_launch_items(e, tfcl_ceil_div(tfcl_size(x), steps));
  TFCL_EMIT(e, tfcl_merge_cl, {"KEY", tfcl_cl_type(e, x->in[1]->dtype, 1)},
            TFCL_NUMBER(STEPS, steps), TFCL_SIZE(ENTRIES, tfcl_size(x)),
            TFCL_SIZE(PAIRS, x->shape.dims[1]), TFCL_SIZE(COUNT, x->shape.dims[2]),
            TFCL_SIZE(RUNS, x->in[0]->shape.dims[1]), TFCL_SIZE(WIDTH, x->in[0]->shape.dims[2]),
            TFCL_SIZE(LENGTH, x->in[1]->shape.dims[1]));
}

static void emit_scatter(tfcl_emitter *e, const tfcl_unit *unit, tfcl_value x) {
  bool in_place = tfcl_is_in_place(unit, x);
  int64_t rows = x->shape.dims[0], width = x->shape.dims[1];
  int64_t block_columns = tfcl_on_cpu(e->target) ? width : 1, column_blocks = width / block_columns;
  int64_t items =
      (int64_t)e->target->compute_units * (tfcl_on_cpu(e->target) ? 1 : ITEMS_PER_GPU_UNIT);
  int64_t block_rows = tfcl_ceil_div(rows, tfcl_ceil_div(items, column_blocks));
  int64_t row_blocks = tfcl_ceil_div(rows, block_rows);
  tfcl_launch_items(e, row_blocks * column_blocks);
  TFCL_EMIT(e, tfcl_scatter_cl, {"T", tfcl_cl_type(e, x->dtype, 1)},
            {"COMBINE", tfcl_combine(e, x->reduction.combiner, x->dtype, 1, "acc", "term")},
            TFCL_SIZE(COPIES, !in_place), TFCL_SIZE(ROWS, rows), TFCL_SIZE(WIDTH, width),
            TFCL_SIZE(UPDATES, tfcl_size(x->in[1])), TFCL_SIZE(ROW_BLOCKS, row_blocks),
            TFCL_SIZE(BLOCK_ROWS, block_rows), TFCL_SIZE(BLOCK_COLUMNS, block_columns),
            TFCL_SIZE(COLUMN_BLOCKS, column_blocks));
}

void tfcl_schedule_unfusible(tfcl_emitter *e, const tfcl_unit *unit, tfcl_value x) {
  switch (x->op) {
    case TFCL_RANDOM: emit_random(e, x); break;
    case TFCL_SCAN: emit_scan(e, x); break;
    case TFCL_MERGE: emit_merge(e, x); break;
    case TFCL_SCATTER: emit_scatter(e, unit, x); break;
    default: tfcl_schedule_winograd_transform(e, x);
  }
}
