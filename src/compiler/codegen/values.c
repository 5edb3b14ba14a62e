// values.c: emits a nest's instructions on demand, each once per scope, as scalars or vectors.
#include "compiler/codegen/emit.h"
#include "ir/scalar.h"

static const tfcl_instr *instr_at(const tfcl_emitter *e, int id) { return &e->nest->instrs.at[id]; }

// Whether a bounds test is the same in all lanes, as in a concatenation of whole vectors.
static bool is_uniform_test(const tfcl_emitter *e, const tfcl_instr *test) {
  if (!e->aligned || test->kind != TFCL_DO_IN_BOUNDS) return false;
  const tfcl_instr *sum = instr_at(e, test->in[0]);
  for (int k = 0; k < sum->term_count; k++)
    if (sum->terms[k].of != e->vector_loop && sum->terms[k].scale % e->width) return false;
  return tfcl_stride(e->nest, test->in[0], e->vector_loop) == 1 && sum->imm % e->width == 0 &&
         test->imm % e->width == 0;
}

static int width_of(const tfcl_emitter *e, int id) {
  bool varies = id >= 0 && tfcl_has_bit(instr_at(e, id)->loops, e->vector_loop);
  return varies && !is_uniform_test(e, instr_at(e, id)) ? e->width : 1;
}

void tfcl_bind_name(tfcl_emitter *e, int instr, const char *name) {
  e->names[instr] = name;
  TFCL_PUSH(e->arena, e->named, instr);
}

const char *tfcl_variable_name(tfcl_emitter *e, const char *prefix, int instr) {
  return tfcl_format(e->arena, "%s%d", prefix, tfcl_ints_add(e->arena, &e->mentioned, instr));
}

// One of an instruction's sizes. It takes one argument, however often the instruction is emitted.
static const char *cached_size(tfcl_emitter *e, int id, int slot, int64_t size) {
  const char **text = &e->numbers[id * (TFCL_MAX_TERMS + 1) + slot];
  if (!*text) *text = tfcl_size_text(e, size);
  return *text;
}

const char *tfcl_extent_text(tfcl_emitter *e, int loop) {
  return cached_size(e, loop, 0, e->nest->loops[loop].extent);
}

void tfcl_unravel(tfcl_emitter *e, uint32_t loops, const char *position) {
  const char *rest = tfcl_format(e->arena, "(uint)(%s)", position);
  for (int l = e->nest->loop_count - 1; l >= 0; l--) {
    if (!tfcl_has_bit(loops, l) || e->nest->loops[l].trivial) continue;
    if (!(loops & ((1U << l) - 1))) {
      tfcl_emit_line(e, "const int l%d = %s;", l, rest);
      return;
    }
    tfcl_emit_line(e, "const int l%d = %s %% %s;", l, rest, tfcl_extent_text(e, l));
    rest = tfcl_format(e->arena, "%s / %s", rest, tfcl_extent_text(e, l));
  }
}

// A term's scale, or null for 1. With dynamic shapes, only the last term's 1 holds for all sizes.
static const char *scale_text(tfcl_emitter *e, int id, int k) {
  const tfcl_instr *sum = instr_at(e, id);
  bool unit = sum->terms[k].scale == 1 && (e->nest->static_shapes || k + 1 == sum->term_count);
  return unit ? NULL : cached_size(e, id, k + 1, sum->terms[k].scale);
}

const char *tfcl_start_text(tfcl_emitter *e, int index) {
  return cached_size(e, index, 0, instr_at(e, index)->imm);
}

const char *tfcl_stride_text(tfcl_emitter *e, int index, int loop) {
  for (int k = 0; k < instr_at(e, index)->term_count; k++)
    if (instr_at(e, index)->terms[k].of == loop)
      return scale_text(e, index, k) ? scale_text(e, index, k) : "1";
  return "0";
}

const char *tfcl_offset_text(tfcl_emitter *e, int index, uint32_t loops) {
  tfcl_strbuf text = {.arena = e->arena};
  for (int k = 0; k < instr_at(e, index)->term_count; k++) {
    int loop = (int)instr_at(e, index)->terms[k].of;
    if (tfcl_has_bit(loops, loop))
      tfcl_appendf(&text, "%sl%d * %s", text.length ? " + " : "", loop,
                   tfcl_stride_text(e, index, loop));
  }
  return text.length ? text.data : "0";
}

// With a `width` of 1 in a vector loop, this is the index of the first lane.
static const char *sum_text(tfcl_emitter *e, int id, int width) {
  const tfcl_instr *sum = instr_at(e, id);
  tfcl_strbuf text = {.arena = e->arena};
  for (int k = 0; k < sum->term_count; k++) {
    int of = (int)sum->terms[k].of;
    bool counter = of < e->nest->loop_count && (width == 1 || of != e->vector_loop);
    tfcl_appendf(
        &text, "%s%s", k ? " + " : "",
        counter ? tfcl_format(e->arena, "l%d", of) : tfcl_value_text(e, of, width_of(e, of)));
    if (scale_text(e, id, k)) tfcl_appendf(&text, " * %s", scale_text(e, id, k));
  }
  if (sum->imm || !sum->term_count || !e->nest->static_shapes)
    tfcl_appendf(&text, "%s%s", text.length ? " + " : "", cached_size(e, id, 0, sum->imm));
  return text.data;
}

// A packed struct gives one unaligned access, whereas PoCL splits vload8 and vstore8 into several.
const char *tfcl_memory_text(tfcl_emitter *e, const char *space, tfcl_dtype dtype, int width,
                             const char *pointer) {
  if (width == 1) return tfcl_format(e->arena, "*(%s)", pointer);
  return tfcl_format(e->arena,
                     "((%s struct __attribute__((packed, aligned(%d))) { %s%d v; } *)(%s))->v",
                     space, (int)tfcl_dtype_size(dtype), tfcl_memory_type(dtype), width, pointer);
}

// A vector load, lane by lane. Lanes whose `guard` is false read element 0.
static const char *gather_text(tfcl_emitter *e, int id, const char *guard) {
  const tfcl_instr *load = instr_at(e, id);
  const char *index = tfcl_value_text(e, load->in[0], e->width);
  const char *lanes = tfcl_variable_name(e, "i", id);
  tfcl_emit_line(e, "const int%d %s = %s%s%s;", e->width, lanes, index, guard ? " & " : "",
                 guard ? guard : "");
  tfcl_strbuf text = {.arena = e->arena};
  tfcl_appendf(&text, "(%s%d)(", tfcl_memory_type(load->dtype), e->width);
  for (int lane = 0; lane < e->width; lane++)
    tfcl_appendf(&text, "p%d[%s.s%x]%s", (int)load->imm, lanes, lane,
                 lane + 1 < e->width ? ", " : ")");
  return text.data;
}

// A masked-off lane's value is never used, so it may be anything that is safe to read.
static const char *load_text(tfcl_emitter *e, int id) {
  const tfcl_instr *load = instr_at(e, id);
  int index = load->in[0], guard = load->in[1], width = width_of(e, id);
  const char *test = guard < 0 ? NULL : tfcl_value_text(e, guard, width_of(e, guard));
  const char *text;
  if (width > 1 && tfcl_stride(e->nest, index, e->vector_loop) != 1) {
    text = gather_text(e, id, test ? tfcl_value_text(e, guard, width) : NULL);
  } else {
    const char *pointer =
        tfcl_format(e->arena, "p%d + (%s)", (int)load->imm, sum_text(e, index, 1));
    text = tfcl_memory_text(e, "__global", load->dtype, width, pointer);
    const char *zero = tfcl_format(e->arena, "(%s%s)(0)", tfcl_memory_type(load->dtype),
                                   tfcl_width_suffix(e, width));
    if (width_of(e, guard) > 1)
      text = tfcl_format(e->arena, "all(%s) ? %s : any(%s) ? %s : %s", test, text, test,
                         gather_text(e, id, test), zero);
    else if (test)
      text = tfcl_format(e->arena, "%s ? %s : %s", test, text, zero);
  }
  if (load->dtype != TFCL_BOOL) return text;
  return tfcl_format(e->arena, "convert_%s(%s) != 0", tfcl_cl_type(e, TFCL_I32, width), text);
}

static const char *lanes_text(tfcl_emitter *e, int loop) {
  tfcl_strbuf text = {.arena = e->arena};
  tfcl_appendf(&text, "l%d + (int%d)(0", loop, e->width);
  for (int lane = 1; lane < e->width; lane++) tfcl_appendf(&text, ", %d", lane);
  tfcl_appendf(&text, ")");
  return text.data;
}

static const char *call_text(tfcl_emitter *e, const tfcl_instr *call, int width) {
  const char *in[TFCL_MAX_TERMS];
  uint32_t vectors = 0;
  for (int k = 0; k < call->term_count; k++) {
    int operand = (int)call->terms[k].of;
    in[k] = tfcl_value_text(e, operand, width_of(e, operand));
    vectors |= (uint32_t)(width_of(e, operand) > 1) << k;
  }
  return tfcl_custom_text(e, e->nest->nodes[call->imm], width, in, vectors);
}

static const char *definition(tfcl_emitter *e, int id, int width) {
  const tfcl_instr *instr = instr_at(e, id);
  if (instr->kind == TFCL_DO_LOOP) return lanes_text(e, id);
  if (instr->kind == TFCL_DO_AFFINE) return sum_text(e, id, width);
  if (instr->kind == TFCL_DO_LOAD) return load_text(e, id);
  if (instr->kind == TFCL_DO_CUSTOM) return call_text(e, instr, width);

  const char *in[3] = {0};
  tfcl_dtype source = instr->dtype;
  bool uniform_select = instr->op == TFCL_SELECT && width_of(e, instr->in[0]) == 1;
  for (int k = 0; k < 3 && instr->in[k] >= 0; k++) {
    in[k] = is_uniform_test(e, instr)
                ? sum_text(e, instr->in[k], 1)
                : tfcl_value_text(e, instr->in[k], uniform_select && k == 0 ? 1 : width);
    source = instr_at(e, instr->in[k])->dtype;
  }
  if (uniform_select) return tfcl_expression_text(e, instr->op, source, instr->dtype, 1, in);
  if (instr->kind == TFCL_DO_APPLY)
    return tfcl_expression_text(e, instr->op, source, instr->dtype, width, in);
  static const char *const texts[] = {
      [TFCL_DO_QUOTIENT] = "$A / $SIZE",
      [TFCL_DO_REMAINDER] = "$A % $SIZE",
      [TFCL_DO_IN_BOUNDS] = "as_uint$N($A) < (uint)$SIZE",
      [TFCL_DO_CLAMP] = "clamp(convert_int$N_sat($A), (int$N)(0), (int$N)($SIZE))",
  };
  // NOLINTNEXTLINE(*CallAndMessage): every other kind is handled above, or already has a name.
  return TFCL_EXPAND(e, texts[instr->kind], {"A", in[0]}, {"N", tfcl_width_suffix(e, width)},
                     {"SIZE", cached_size(e, id, 0, instr->imm)});
}

static const char *name_of(tfcl_emitter *e, int id) {
  const tfcl_instr *instr = instr_at(e, id);
  int width = width_of(e, id);
  if (instr->kind == TFCL_DO_CONSTANT && !e->names[id])  // Valid in every scope.
    e->names[id] = tfcl_constant_text(e, instr->dtype, (tfcl_scalar){.i = instr->imm}, true);
  if (e->names[id]) return e->names[id];
  const char *text = definition(e, id, width);
  tfcl_bind_name(e, id, tfcl_variable_name(e, "v", id));
  tfcl_emit_line(e, "const %s %s = %s;", tfcl_cl_type(e, instr->dtype, width), e->names[id], text);
  return e->names[id];
}

static const char *splat(tfcl_emitter *e, tfcl_dtype dtype, int width, const char *scalar) {
  if (width == 1) return scalar;
  return tfcl_format(e->arena, "(%s)(%s%s)", tfcl_cl_type(e, dtype, width),
                     dtype == TFCL_BOOL ? "-" : "", scalar);
}

const char *tfcl_value_text(tfcl_emitter *e, int instr, int width) {
  const char *name = name_of(e, instr);
  return width_of(e, instr) == width ? name : splat(e, instr_at(e, instr)->dtype, width, name);
}

static bool is_stored_in(const tfcl_nest *nest, const tfcl_store *store, int pass) {
  if (store->per_result) return pass == nest->passes;
  return pass == nest->instrs.at[store->value].pass;
}

// Every value is computed before the first is stored, since a store may overwrite an operand.
static void emit_stores(tfcl_emitter *e, int pass) {
  const tfcl_nest *nest = e->nest;
  for (int i = 0; i < nest->stores.count; i++)
    if (is_stored_in(nest, &nest->stores.at[i], pass)) name_of(e, nest->stores.at[i].value);
  for (int i = 0; i < nest->stores.count; i++) {
    const tfcl_store *store = &nest->stores.at[i];
    if (!is_stored_in(nest, store, pass)) continue;
    const char *value = tfcl_value_text(e, store->value, e->width);
    tfcl_dtype dtype = instr_at(e, store->value)->dtype;
    if (dtype == TFCL_BOOL)
      value =
          tfcl_format(e->arena, "convert_%s(%s & 1)", tfcl_cl_type(e, TFCL_U8, e->width), value);
    const char *pointer =
        tfcl_format(e->arena, "p%d + (%s)", store->operand, sum_text(e, store->index, 1));
    tfcl_emit_line(e, "%s = %s;", tfcl_memory_text(e, "__global", dtype, e->width, pointer), value);
  }
}

void tfcl_store_results(tfcl_emitter *e) { emit_stores(e, e->nest->passes); }

bool tfcl_is_accumulated_in(const tfcl_nest *nest, int instr, int pass) {
  const tfcl_instr *acc = &nest->instrs.at[instr];
  return acc->live && acc->kind == TFCL_DO_ACCUMULATE && acc->pass == pass + 1;
}

// Extends `needed` to all transitive inputs, stopping at accumulators.
static void mark_inputs(const tfcl_nest *nest, bool *needed) {
  for (int i = nest->instrs.count - 1; i >= 0; i--) {
    int inputs[TFCL_MAX_TERMS];
    if (!needed[i] || nest->instrs.at[i].kind == TFCL_DO_ACCUMULATE) continue;
    for (int k = tfcl_instr_inputs(&nest->instrs.at[i], inputs); k--;) needed[inputs[k]] = true;
  }
}

const char *tfcl_identity_text(tfcl_emitter *e, int accumulator, int width) {
  const tfcl_instr *instr = instr_at(e, accumulator);
  tfcl_scalar identity = tfcl_identity(instr->op, instr->dtype);
  return splat(e, instr->dtype, width, tfcl_constant_text(e, instr->dtype, identity, false));
}

void tfcl_begin_pass(tfcl_emitter *e, int pass) {
  const tfcl_nest *nest = e->nest;
  bool *needed = TFCL_NEW(e->arena, bool, nest->instrs.count);
  for (int i = 0; i < nest->instrs.count; i++)
    if (tfcl_is_accumulated_in(nest, i, pass)) needed[instr_at(e, i)->in[0]] = true;
  for (int i = 0; i < nest->stores.count; i++)
    if (is_stored_in(nest, &nest->stores.at[i], pass)) needed[nest->stores.at[i].value] = true;
  mark_inputs(nest, needed);
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *instr = instr_at(e, i);
    bool computes = instr->kind >= TFCL_DO_LOAD && instr->kind <= TFCL_DO_CUSTOM;
    if (needed[i] && computes && !(instr->loops & tfcl_loops_of(nest, TFCL_LOOP_REDUCE)))
      name_of(e, i);
    if (!tfcl_is_accumulated_in(nest, i, pass)) continue;
    tfcl_bind_name(e, i, tfcl_variable_name(e, "v", i));
    tfcl_emit_line(e, "%s %s = %s;", tfcl_cl_type(e, instr->dtype, e->width), e->names[i],
                   tfcl_identity_text(e, i, e->width));
  }
}

void tfcl_pass_iteration(tfcl_emitter *e, int pass, const char *prefix) {
  for (int i = 0; i < e->nest->instrs.count; i++) {
    if (!tfcl_is_accumulated_in(e->nest, i, pass)) continue;
    const tfcl_instr *acc = instr_at(e, i);
    const char *name = tfcl_variable_name(e, prefix, i);
    const char *term = tfcl_value_text(e, acc->in[0], e->width);
    tfcl_emit_line(e, "%s = %s;", name, tfcl_combine(e, acc->op, acc->dtype, e->width, name, term));
  }
  emit_stores(e, pass);
}

static void prefetch_at(tfcl_emitter *e, int operand, int index, int loop, int ahead) {
  const tfcl_instr *sum = instr_at(e, index);
  for (int k = 0; k < sum->term_count; k++)
    if (sum->terms[k].of >= e->nest->loop_count) return;
  if (!tfcl_has_bit(sum->loops, loop)) return;
  tfcl_emit_line(e, "TFCL_PREFETCH(p%d + (%s) + %d * %s);", operand, sum_text(e, index, 1), ahead,
                 tfcl_stride_text(e, index, loop));
}

void tfcl_prefetch(tfcl_emitter *e, int instr, int loop, int ahead) {
  const tfcl_nest *nest = e->nest;
  bool *needed = TFCL_NEW(e->arena, bool, nest->instrs.count);
  if (instr >= 0) needed[instr] = true;
  for (int i = 0; i < nest->stores.count && instr < 0; i++) {
    needed[nest->stores.at[i].value] = true;
    prefetch_at(e, nest->stores.at[i].operand, nest->stores.at[i].index, loop, ahead);
  }
  mark_inputs(nest, needed);
  for (int i = 0; i < nest->instrs.count; i++)
    if (needed[i] && instr_at(e, i)->kind == TFCL_DO_LOAD)
      prefetch_at(e, (int)instr_at(e, i)->imm, instr_at(e, i)->in[0], loop, ahead);
}

int tfcl_dot_accumulator(const tfcl_nest *nest) {
  int acc = 0;
  while (nest->instrs.at[acc].kind != TFCL_DO_ACCUMULATE) acc++;
  return acc;
}

bool tfcl_is_contiguous_along(const tfcl_nest *nest, int side, tfcl_loop_kind kind,
                              tfcl_loop_kind other) {
  bool *needed = TFCL_NEW(nest->arena, bool, nest->instrs.count);
  needed[tfcl_dot_operand(nest, side)] = true;
  mark_inputs(nest, needed);
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *load = &nest->instrs.at[i];
    if (needed[i] && load->kind == TFCL_DO_LOAD)
      return tfcl_stride(nest, load->in[0], tfcl_innermost(nest, kind)) == 1 &&
             tfcl_stride(nest, load->in[0], tfcl_innermost(nest, other)) != 1;
  }
  return false;
}

int64_t tfcl_split_size(const tfcl_nest *nest) {
  bool split = nest->reduction && nest->reduction->reduction.split_size;
  return split ? nest->reduction->reduction.split_size : tfcl_loop_extent(nest, TFCL_LOOP_REDUCE);
}

void tfcl_declare_split(tfcl_emitter *e, const char *split) {
  const char *length = tfcl_size_text(e, tfcl_loop_extent(e->nest, TFCL_LOOP_REDUCE));
  if (!e->nest->reduction->reduction.split_size) {
    tfcl_emit_line(e, "const int reduce_from = 0, reduce_to = %s;", length);
    return;
  }
  const char *step = tfcl_size_text(e, tfcl_split_size(e->nest));
  tfcl_unravel(e, tfcl_loops_of(e->nest, TFCL_LOOP_SPLIT), split);
  tfcl_emit_line(e, "const int reduce_from = %s * %s;", split, step);
  tfcl_emit_line(e, "const int reduce_to = reduce_from + min(%s, %s - reduce_from);", step, length);
}

void tfcl_declare_batch(tfcl_emitter *e, const void *unused) {
  (void)unused;
  const char *batches = tfcl_size_text(e, tfcl_loop_extent(e->nest, TFCL_LOOP_BATCH));
  tfcl_unravel(e, tfcl_loops_of(e->nest, TFCL_LOOP_BATCH),
               tfcl_format(e->arena, "batch_split %% %s", batches));
  tfcl_declare_split(e, tfcl_format(e->arena, "(batch_split / %s)", batches));
}
