// tiles.c: lays out tiles in local memory, by counting the bank conflicts of each candidate.
#include "compiler/gpu/tiles.h"

#include "compiler/kernel/notation.h"

// Local memory has 32 banks of 4 bytes on NVIDIA's and AMD's cards.
enum { BANKS = 32, BANK_BYTES = 4, LANES = 32, MAX_GAP_PER_LINE = 24, ALIGNMENT = 64 };

tfcl_layout tfcl_coalesced_layout(const int sizes[2], int axis, int width, int items) {
  int vectors = sizes[axis] / width, along = (int)tfcl_min_i64(vectors, items);
  int across = (int)tfcl_min_i64(items / along, sizes[!axis]), lines = sizes[!axis] / across;
  tfcl_layout layout = {0};
  tfcl_add_digit(layout.items, along, axis, width);
  tfcl_add_digit(layout.items, across, !axis, lines);
  tfcl_add_digit(layout.registers, width, axis, 1);
  tfcl_add_digit(layout.registers, lines, !axis, 1);
  tfcl_add_digit(layout.registers, vectors / along, axis, (int64_t)width * along);
  return layout;
}

tfcl_point tfcl_point_of(tfcl_kernel_builder *k, const tfcl_layout *layout, tfcl_expr item,
                         int register_index) {
  tfcl_point point;
  for (int axis = 0; axis < 2; axis++)
    point.at[axis] = ADD(tfcl_k_coordinate(k, layout->items, item, axis),
                         tfcl_coordinate(layout->registers, register_index, axis));
  return point;
}

static tfcl_register_run run_of(const tfcl_local_tile *tile, const tfcl_layout *layout, int size) {
  return tfcl_run_along(layout, tile->minor, TFCL_VECTOR_BYTES / size);
}

// The cycles for a subgroup to access all its registers. Work-items are served 128 bytes at a time,
// and each further word in one bank takes another cycle.
static int count_cycles(const tfcl_local_tile *tile, const tfcl_layout *layout, int size) {
  int length = run_of(tile, layout, size).length, cycles = 0;
  int together = BANKS * BANK_BYTES / (int)tfcl_max_i64((int64_t)length * size, BANK_BYTES);
  for (int first = 0; first < LANES; first += together) {
    int words[LANES], in_bank[BANKS] = {0}, most = 0;
    for (int i = 0; i < together; i++) {
      int line = tfcl_coordinate(layout->items, first + i, !tile->minor), earlier = 0;
      int index = line * tile->pitch + line / tile->period * tile->skew;
      words[i] =
          (index + tfcl_coordinate(layout->items, first + i, tile->minor)) * size / BANK_BYTES;
      while (words[earlier] != words[i]) earlier++;
      if (earlier == i) most = (int)tfcl_max_i64(most, ++in_bank[words[i] % BANKS]);
    }
    cycles += most;
  }
  return cycles * tfcl_digit_range(layout->registers) / length;
}

int64_t tfcl_local_tile_bytes(tfcl_dtype dtype, const int sizes[2], int minor) {
  int64_t line = (int64_t)sizes[minor] * tfcl_dtype_size(dtype) + MAX_GAP_PER_LINE;
  return tfcl_round_up(sizes[!minor] * line, ALIGNMENT);
}

tfcl_local_tile tfcl_new_local_tile(tfcl_kernel_builder *k, tfcl_dtype dtype, const int sizes[2],
                                    int minor, int copies, const tfcl_layout *writer,
                                    const tfcl_layout *reader) {
  // In bytes, from the smallest: a gap after each line, and one after so many lines.
  static const struct {
    int padding, skew, period;
  } gaps[] = {{0, 0, 1},   {0, 16, 16}, {0, 16, 8},  {0, 32, 8},   {0, 16, 4},
              {0, 32, 4},  {0, 16, 2},  {16, 0, 1},  {16, 16, 16}, {16, 16, 8},
              {16, 32, 8}, {16, 64, 8}, {16, 16, 4}, {16, 32, 4}};
  int size = tfcl_dtype_size(dtype), least = INT32_MAX;
  tfcl_local_tile best = {0};
  for (size_t i = 0; i < TFCL_COUNT(gaps); i++) {
    tfcl_local_tile tile = {NULL, minor, sizes[minor] + gaps[i].padding / size, gaps[i].period,
                            gaps[i].skew / size};
    int cycles = count_cycles(&tile, writer, size) + count_cycles(&tile, reader, size);
    if (cycles < least) least = cycles, best = tile;
  }
  best.size = sizes[!minor] * best.pitch + sizes[!minor] / best.period * best.skew;
  best.memory = tfcl_k_named(tfcl_k_local(k, dtype, (int64_t)copies * best.size), "tile");
  return best;
}

tfcl_expr tfcl_local_index(tfcl_kernel_builder *k, const tfcl_local_tile *tile, tfcl_point point) {
  tfcl_expr line = point.at[!tile->minor];
  return INDEX(line, tile->pitch,
               INDEX(DIV(line, tile->period), tile->skew, point.at[tile->minor]));
}

static tfcl_expr index_of(tfcl_kernel_builder *k, const tfcl_local_tile *tile,
                          const tfcl_layout *layout, tfcl_expr item, tfcl_point origin, int r) {
  tfcl_point point = tfcl_point_of(k, layout, item, r);
  for (int axis = 0; axis < 2; axis++) point.at[axis] = ADD(point.at[axis], origin.at[axis]);
  return tfcl_local_index(k, tile, point);
}

void tfcl_write_tile(tfcl_kernel_builder *k, const tfcl_local_tile *tile, const tfcl_layout *layout,
                     tfcl_expr item, tfcl_point origin, const tfcl_expr *registers) {
  tfcl_register_run run = run_of(tile, layout, tfcl_dtype_size(tile->memory->dtype));
  for (int r = 0; r < tfcl_digit_range(layout->registers); r++) {
    if (r / run.spacing % run.length) continue;
    tfcl_expr lanes[TFCL_MAX_WIDTH];
    for (int i = 0; i < run.length; i++) lanes[i] = registers[r + i * run.spacing];
    tfcl_expr index = index_of(k, tile, layout, item, origin, r);
    STORE(tile->memory, index, tfcl_k_pack(k, lanes, run.length));
  }
}

void tfcl_read_tile(tfcl_kernel_builder *k, const tfcl_local_tile *tile, const tfcl_layout *layout,
                    tfcl_expr item, tfcl_point origin, tfcl_expr *registers) {
  tfcl_register_run run = run_of(tile, layout, tfcl_dtype_size(tile->memory->dtype));
  for (int r = 0; r < tfcl_digit_range(layout->registers); r++) {
    if (r / run.spacing % run.length) continue;
    tfcl_expr vector = LOAD(tile->memory, index_of(k, tile, layout, item, origin, r), run.length);
    for (int i = 0; i < run.length; i++)
      registers[r + i * run.spacing] = tfcl_k_extract(k, vector, i, 1);
  }
}
