// scan.c: scans for GPUs. A team of work-items scans a row, a tile at a time, and one work-item a
// column. Each split of a split scan starts from the total of the earlier ones.
#include "compiler/gpu/collectives.h"
#include "compiler/gpu/gpu.h"

enum { PER_ITEM = 8, SHORT_ROW = 512, SHORT_ROW_LANES = 16 };

// The part of a line that a team or a work-item scans.
typedef struct {
  tfcl_expr in, out, length;
  tfcl_expr total;  // A variable.
} part;

// `index` counts over splits and then lines, whose elements lie `stride` apart.
static part locate_part(tfcl_kernel_builder *k, tfcl_value x, tfcl_expr index, tfcl_expr stride) {
  const int64_t *dims = x->shape.dims;
  tfcl_expr length = SIZE(dims[1]), line = index, first = INT(0), count = length;
  tfcl_expr carry = tfcl_k_identity(k, x->reduction.combiner, x->dtype, 1);
  if (x->reduction.split_size) {
    tfcl_expr lines = SIZE(dims[0] * dims[2]), step = SIZE(x->reduction.split_size),
              follows = LESS(SUB(lines, 1), index);
    line = MOD(index, lines), first = MUL(DIV(index, lines), step),
    count = MIN(step, SUB(length, first));
    carry = SELECT(follows, tfcl_k_load(k, OPERAND(1), SUB(index, lines), 1, follows), carry);
  }
  LET(start, INDEX(INDEX(DIV(line, stride), length, first), stride, MOD(line, stride)));
  VARIABLE(total, carry);
  return (part){OFFSET(OPERAND(0), start), OFFSET(OPERAND(tfcl_operands(x)), start), count, total};
}

// Scans PER_ITEM elements of each work-item of a team, from `first` on.
static void scan_tile(tfcl_kernel_builder *k, tfcl_opcode op, const part *p, tfcl_expr first,
                      tfcl_expr stride, int width, int lanes, tfcl_expr active) {
  tfcl_expr values[PER_ITEM], masks[PER_ITEM], total;
  for (int i = 0; i < PER_ITEM; i += width) {
    masks[i] = AND(active, LESS(ADD(first, i), p->length));
    tfcl_expr vector = tfcl_k_load(k, p->in, MUL(ADD(first, i), stride), width, masks[i]);
    for (int lane = 0; lane < width; lane++) values[i + lane] = tfcl_k_extract(k, vector, lane, 1);
  }
  for (int i = 1; i < PER_ITEM; i++) values[i] = tfcl_k_binary(k, op, values[i - 1], values[i]);
  tfcl_expr before = tfcl_exclusive_scan(k, op, values[PER_ITEM - 1], lanes, &total);
  before = tfcl_k_binary(k, op, GET(p->total), before);
  SET(p->total, tfcl_k_binary(k, op, GET(p->total), total));
  for (int i = 0; i < PER_ITEM; i += width)
    IF (masks[i])
      STORE(p->out, MUL(ADD(first, i), stride),
            tfcl_k_binary(k, op, before, tfcl_k_pack(k, values + i, width)));
}

void tfcl_schedule_gpu_scan(tfcl_kernel_builder *k, tfcl_value x) {
  const int64_t *dims = x->shape.dims, split_size = x->reduction.split_size;
  int64_t parts = dims[0] * dims[2] * (split_size ? tfcl_ceil_div(dims[1], split_size) : 1);
  bool rows = dims[2] == 1;
  int items = k->target->max_group_size, width = rows ? tfcl_vector_width(k, dims[1], 4) : 1;
  int lanes = !rows                               ? 1
              : dims[1] > SHORT_ROW || split_size ? items
                                                  : (int)tfcl_min_i64(items, SHORT_ROW_LANES);
  tfcl_expr group = tfcl_k_launch(k, tfcl_ceil_div(parts, items / lanes), items),
            item = tfcl_k_item(k);
  tfcl_expr index = INDEX(group, items / lanes, DIV(item, lanes)), count = SIZE(parts);
  tfcl_expr stride = rows ? INT(1) : SIZE(dims[2]), active = LESS(index, count);
  part p = locate_part(k, x, MIN(index, SUB(count, 1)), stride);
  FOR_UNROLLED (tile, 0, p.length, (int64_t)lanes * PER_ITEM, TFCL_NO_UNROLL) {
    scan_tile(k, x->reduction.combiner, &p, INDEX(MOD(item, lanes), PER_ITEM, tile), stride, width,
              lanes, active);
    if (lanes > 1) BARRIER();
  }
}
