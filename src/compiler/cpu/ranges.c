// ranges.c: emits the loops over a range, with only the bounds checks that the sizes require.
#include "compiler/cpu/cpu.h"

enum { UNROLLED_VECTORS = 4 };

static bool has_whole_runs(const tfcl_nest *nest, tfcl_range range) {
  int64_t extent = tfcl_inner_extent(nest, range.kind);
  return !range.granule || (nest->static_shapes && range.granule % extent == 0);
}

void tfcl_open_runs(tfcl_emitter *e, tfcl_range range) {
  int inner = tfcl_innermost(e->nest, range.kind);
  uint32_t outer = tfcl_loops_of(e->nest, range.kind) & ~(1U << inner);
  tfcl_binding bindings[] = {{"R", range.name}, {"EXTENT", tfcl_extent_text(e, inner)}, {0}};
  const char *loop = "for (int $R_run = $R_from / $EXTENT; $R_run * $EXTENT < $R_to; $R_run++)";
  const char *bounds = "const int $R_low = $R_from - $R_base, $R_high = $R_to - $R_base;";
  if (range.strip) {
    tfcl_emit_line(e, "for (int strip = 0; strip < %s; strip += %d)", tfcl_extent_text(e, inner),
                   range.strip);
    bounds = tfcl_format(e->arena, "const int $R_low = strip, $R_high = min(strip + %d, $EXTENT);",
                         range.strip);
  } else if (has_whole_runs(e->nest, range))
    bounds = "const int $R_low = 0, $R_high = $EXTENT;";
  else if (outer)
    bounds =
        "const int $R_low = max($R_from - $R_base, 0), $R_high = min($R_to - $R_base, $EXTENT);";
  tfcl_open_scope(e, "%s", outer ? tfcl_expand(e, loop, bindings) : "");
  tfcl_emit_lines(
      e, tfcl_expand(e, outer ? "const int $R_base = $R_run * $EXTENT;" : "const int $R_base = 0;",
                     bindings));
  tfcl_emit_lines(e, tfcl_expand(e, bounds, bindings));
  tfcl_unravel(e, outer, tfcl_format(e->arena, "%s_run", range.name));
}

void tfcl_sweep_run(tfcl_emitter *e, tfcl_range range, int width, tfcl_writer *visit,
                    const void *context) {
  int loop = tfcl_innermost(e->nest, range.kind);
  int outer_width = e->width, outer_loop = e->vector_loop;
  tfcl_emit_line(e, "int l%d = %s_low;", loop, range.name);
  if (width > 1) {
    bool aligned = e->nest->static_shapes && e->nest->loops[loop].extent % width == 0 &&
                   range.granule % width == 0;
    e->width = width, e->vector_loop = loop, e->aligned = aligned;
    if (e->nest->static_shapes && has_whole_runs(e->nest, range) &&
        e->nest->loops[loop].extent <= (int64_t)UNROLLED_VECTORS * width)
      tfcl_emit_line(e, "#pragma unroll");
    tfcl_open_scope(e, "for (; l%d + %d <= %s_high; l%d += %d)", loop, width, range.name, loop,
                    width);
    visit(e, context);
    tfcl_close_scope(e);
    e->width = outer_width, e->vector_loop = outer_loop, e->aligned = false;
    if (aligned) return;
    tfcl_emit_line(e, "#pragma clang loop vectorize(disable) unroll(disable)");
  }
  tfcl_open_scope(e, "for (; l%d < %s_high; l%d++)", loop, range.name, loop);
  visit(e, context);
  tfcl_close_scope(e);
}

const char *tfcl_range_offset(tfcl_emitter *e, tfcl_range range) {
  return tfcl_format(e->arena, "(%s_base - %s_from + l%d)", range.name, range.name,
                     tfcl_innermost(e->nest, range.kind));
}

int tfcl_sweep_width(const tfcl_emitter *e, tfcl_loop_kind kind, int widest) {
  const tfcl_loop *loop = &e->nest->loops[tfcl_innermost(e->nest, kind)];
  if (loop->trivial) return 1;
  while (e->nest->static_shapes && widest > loop->extent) widest /= 2;
  return widest < 4 ? 1 : widest;
}

int64_t tfcl_range_length(const tfcl_nest *nest, tfcl_loop_kind kind, int64_t wanted,
                          int64_t multiple) {
  int64_t run = tfcl_inner_extent(nest, kind);
  return tfcl_round_up(tfcl_max_i64(wanted, 1), run <= wanted ? run : multiple);
}
