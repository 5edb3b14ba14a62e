// passes.c: what each pass over the reduction loops accumulates, loads and stores.
#include "compiler/codegen/emit.h"

tfcl_ints tfcl_accumulators_of(const tfcl_nest *nest, int pass) {
  tfcl_ints found = {0};
  for (int i = 0; i < nest->instrs.count; i++) {
    const tfcl_instr *instr = &nest->instrs.at[i];
    if (instr->live && instr->kind == TFCL_DO_ACCUMULATE && instr->pass == pass + 1)
      TFCL_PUSH(nest->arena, found, i);
  }
  return found;
}

static bool is_stored_in(const tfcl_nest *nest, const tfcl_store *store, int pass) {
  return pass == (store->per_result ? nest->passes : nest->instrs.at[store->value].pass);
}

tfcl_ints tfcl_loads_of_pass(const tfcl_nest *nest, int pass) {
  bool *needed = TFCL_NEW(nest->arena, bool, nest->instrs.count);
  tfcl_ints accumulators = tfcl_accumulators_of(nest, pass);
  for (int i = 0; i < accumulators.count; i++)
    needed[nest->instrs.at[accumulators.at[i]].in[0]] = true;
  for (int i = 0; i < nest->stores.count; i++)
    if (is_stored_in(nest, &nest->stores.at[i], pass)) needed[nest->stores.at[i].value] = true;
  return tfcl_loads_behind(nest, needed);
}

tfcl_transposed_loads tfcl_find_transposed_loads(const tfcl_nest *nest) {
  int inner = tfcl_innermost(nest, TFCL_LOOP_PARALLEL);
  tfcl_transposed_loads t = {.across = inner};
  if (nest->reduction || nest->loops[inner].extent < TFCL_MIN_TRANSPOSED_EXTENT) return t;
  tfcl_ints all = tfcl_loads_of_pass(nest, 0);
  while (!t.loads.count && (t.across = tfcl_next_outer(nest, t.across)) >= 0) {
    if (nest->loops[t.across].extent < TFCL_MIN_TRANSPOSED_EXTENT) continue;
    for (int i = 0; i < all.count && t.loads.count < TFCL_MAX_TRANSPOSED_LOADS; i++) {
      int index = nest->instrs.at[all.at[i]].in[0];
      if (tfcl_stride(nest, index, t.across) == 1 &&
          tfcl_stride(nest, index, inner) >= TFCL_MIN_TRANSPOSED_EXTENT)
        TFCL_PUSH(nest->arena, t.loads, all.at[i]);
    }
  }
  return t;
}

void tfcl_fetch(tfcl_emitter *e, const tfcl_iteration *at, const tfcl_ints *loads) {
  for (int i = 0; i < loads->count; i++) tfcl_evaluate(e, at, loads->at[i]);
}

// The widest vector that can start at this lane.
static int piece_at(const tfcl_iteration *at, int lane) { return lane ? lane & -lane : at->width; }

tfcl_expr tfcl_load_lanes(tfcl_kernel_builder *k, const tfcl_iteration *at, tfcl_expr pointer,
                          tfcl_expr index) {
  tfcl_expr pieces[TFCL_MAX_WIDTH];
  int count = 0;
  while (count < at->overlap) pieces[count++] = tfcl_k_number(k, pointer->dtype, 0);
  for (int lane = at->overlap; lane < at->width; lane += piece_at(at, lane))
    pieces[count++] = LOAD(pointer, ADD(index, lane - at->overlap), piece_at(at, lane));
  return tfcl_k_pack(k, pieces, count);
}

void tfcl_store_lanes(tfcl_kernel_builder *k, const tfcl_iteration *at, tfcl_expr pointer,
                      tfcl_expr index, tfcl_expr value) {
  for (int lane = at->overlap; lane < at->width; lane += piece_at(at, lane))
    STORE(pointer, ADD(index, lane - at->overlap),
          tfcl_k_extract(k, value, lane, piece_at(at, lane)));
}

// The lanes of a vector lie apart in an update of a slice, or a concatenation.
static void store(tfcl_emitter *e, tfcl_iteration at, const tfcl_store *s, tfcl_expr value) {
  tfcl_kernel_builder *k = e->k;
  bool contiguous = at.width == 1 || tfcl_stride(e->nest, s->index, at.vector_loop) == 1;
  if (at.overlap) at.counters[at.vector_loop] = ADD(at.counters[at.vector_loop], at.overlap);
  if (contiguous)
    tfcl_store_lanes(k, &at, OPERAND(s->operand), tfcl_evaluate_index(e, at, s->index), value);
  for (int lane = at.overlap; lane < at.width && !contiguous; lane++) {
    STORE(OPERAND(s->operand), tfcl_evaluate_index(e, at, s->index),
          tfcl_k_extract(k, value, lane, 1));
    at.counters[at.vector_loop] = ADD(at.counters[at.vector_loop], 1);
  }
}

// Whether `second` fills the gaps that `first` leaves, as complex128's imaginary parts do.
static bool interleave(tfcl_emitter *e, const tfcl_iteration *at, const tfcl_store *first,
                       const tfcl_store *second) {
  tfcl_kernel_builder *k = e->k;
  return first->operand == second->operand && !at->overlap &&
         tfcl_alternates(e, at, first->index) && tfcl_alternates(e, at, second->index) &&
         tfcl_k_is(SUB(tfcl_evaluate_index(e, *at, second->index),
                       tfcl_evaluate_index(e, *at, first->index)),
                   1);
}

static void store_interleaved(tfcl_emitter *e, const tfcl_iteration *at, const tfcl_store *s,
                              const tfcl_expr values[2]) {
  tfcl_kernel_builder *k = e->k;
  tfcl_expr lanes[TFCL_MAX_WIDTH], index = tfcl_evaluate_index(e, *at, s->index);
  for (int first = 0; first < 2 * at->width; first += at->width) {
    for (int i = 0; i < at->width; i++)
      lanes[i] = tfcl_k_extract(k, values[i % 2], (first + i) / 2, 1);
    STORE(OPERAND(s->operand), ADD(index, first), tfcl_k_pack(k, lanes, at->width));
  }
}

// Every value is computed before the first is stored, since a store may overwrite an operand.
void tfcl_emit_stores(tfcl_emitter *e, const tfcl_iteration *at, int pass) {
  tfcl_kernel_builder *k = e->k;
  const tfcl_store *stores = e->nest->stores.at;
  tfcl_expr values[TFCL_MAX_OPERANDS] = {0};
  for (int i = 0; i < e->nest->stores.count; i++)
    if (is_stored_in(e->nest, &stores[i], pass)) values[i] = tfcl_evaluate(e, at, stores[i].value);
  IF (at->mask) {
    for (int i = 0; i < e->nest->stores.count; i++) {
      if (!values[i]) continue;
      if (i + 1 < e->nest->stores.count && values[i + 1] &&
          interleave(e, at, &stores[i], &stores[i + 1]))
        store_interleaved(e, at, &stores[i], &values[i]), i++;
      else
        store(e, *at, &stores[i], values[i]);
    }
  }
}

static void prefetch(tfcl_emitter *e, tfcl_iteration at, int operand, int index, int loop,
                     int ahead) {
  tfcl_kernel_builder *k = e->k;
  if (!tfcl_is_affine(e->nest, index) || !tfcl_has_bit(e->nest->instrs.at[index].loops, loop))
    return;
  at.counters[loop] = ADD(at.counters[loop], ahead);
  tfcl_k_prefetch(k, OPERAND(operand), tfcl_evaluate_index(e, at, index));
}

void tfcl_prefetch_loads(tfcl_emitter *e, tfcl_iteration at, const tfcl_ints *loads, int loop,
                         int ahead) {
  for (int i = 0; i < loads->count; i++) {
    const tfcl_instr *load = &e->nest->instrs.at[loads->at[i]];
    prefetch(e, at, (int)load->imm, load->in[0], loop, ahead);
  }
}

void tfcl_prefetch_stores(tfcl_emitter *e, tfcl_iteration at, int loop, int ahead) {
  for (int i = 0; i < e->nest->stores.count; i++)
    prefetch(e, at, e->nest->stores.at[i].operand, e->nest->stores.at[i].index, loop, ahead);
}

tfcl_interval tfcl_place_split(tfcl_emitter *e, tfcl_iteration *at, tfcl_expr split) {
  tfcl_kernel_builder *k = e->k;
  tfcl_expr length = SIZE(tfcl_loop_extent(e->nest, TFCL_LOOP_REDUCE));
  if (!tfcl_is_split(e->nest)) return (tfcl_interval){INT(0), length};
  tfcl_expr step = SIZE(tfcl_split_size(e->nest));
  tfcl_place(e, at, TFCL_LOOP_SPLIT, split, 1);
  LET(reduce_from, MUL(split, step));
  LET(reduce_to, END(reduce_from, step, length));
  return (tfcl_interval){reduce_from, reduce_to};
}

tfcl_interval tfcl_place_batch(tfcl_emitter *e, tfcl_iteration *at, tfcl_expr batch_split) {
  tfcl_kernel_builder *k = e->k;
  tfcl_expr batches = SIZE(tfcl_loop_extent(e->nest, TFCL_LOOP_BATCH));
  tfcl_place(e, at, TFCL_LOOP_BATCH, MOD(batch_split, batches), 1);
  return tfcl_place_split(e, at, DIV(batch_split, batches));
}
