// split_carried.c: scalar replacement of aggregates, for loops. A decoder often slices each layer's
// keys and values out of one cache, updates them, and stacks them again. That would copy the cache
// for every token. Carried apart, the pieces are updated in place.
#include "compiler/rewrite/rewrite.h"
#include "ir/control.h"
#include "ir/shape.h"

// The lowest and highest index that a VIEW reads along an axis of its operand.
typedef struct {
  int64_t low, high;
} range;

static range range_of(const tfcl_node *view, int64_t axis) {
  range r = {view->view.start[axis], view->view.start[axis]};
  for (int d = 0; d < view->shape.rank; d++) {
    int64_t reach = view->view.axis[d] == axis ? view->view.step[d] * (view->shape.dims[d] - 1) : 0;
    *(reach < 0 ? &r.low : &r.high) += reach;
  }
  return r;
}

// Describes a reshape as a view, if it only adds and drops axes of size 1.
static bool reshape_as_view(tfcl_value x, tfcl_view_attrs *view) {
  const tfcl_shape *from = &x->in[0]->shape;
  for (int64_t d = 0, axis = 0; d < x->shape.rank; d++) {
    view->axis[d] = -1;
    if (x->shape.dims[d] == 1) continue;
    while (axis < from->rank && from->dims[axis] == 1) axis++;
    if (axis == from->rank || from->dims[axis] != x->shape.dims[d]) return false;
    view->axis[d] = axis++;
  }
  return true;
}

// The one value that `view` reads through its operand, and how the operand views it; or null.
static tfcl_value source_of(const tfcl_node *view, tfcl_view_attrs *inner) {
  tfcl_value x = view->in[0];
  int64_t axis, seam;
  *inner = x->op == TFCL_VIEW ? x->view : tfcl_whole_view(x->shape.rank);
  if (x->op == TFCL_VIEW || (x->op == TFCL_RESHAPE && reshape_as_view(x, inner))) return x->in[0];
  if (tfcl_find_seam(x, &axis, &seam)) {
    range r = range_of(view, axis);
    return r.high < seam ? x->in[1] : r.low >= seam ? x->in[2] : NULL;
  }
  if (x->op != TFCL_PAD) return NULL;
  for (int d = 0; d < x->shape.rank; d++) {
    range r = range_of(view, d);
    inner->start[d] = -x->pad.low[d];
    if (x->pad.interior[d] || r.low < x->pad.low[d] ||
        r.high >= x->pad.low[d] + x->in[0]->shape.dims[d])
      return NULL;
  }
  return x->in[0];
}

// An equal VIEW that looks through concatenations, as far as it lies within one part.
static tfcl_node trace_view(tfcl_node view) {
  tfcl_view_attrs inner;
  for (tfcl_value source; (source = source_of(&view, &inner)); view.in[0] = source)
    view.view = tfcl_composed_view(&inner, view.in[0]->shape.rank, &view.view, view.shape.rank);
  return view;
}

typedef struct {
  tfcl_builder *b;
  const tfcl_unit *unit;
  tfcl_loop loop;
} splitter;

// The box of `x` that `box` takes of another value.
static tfcl_node box_of(tfcl_node box, tfcl_value x) {
  box.in[0] = x;
  return trace_view(box);
}

// If the box of `next` spans a seam: cuts it there, and returns the axis. Otherwise returns -1.
static int cut(const tfcl_node *box, tfcl_value next, tfcl_node halves[2]) {
  tfcl_node traced = box_of(*box, next);
  int64_t axis, seam;
  if (!tfcl_find_seam(traced.in[0], &axis, &seam)) return -1;
  for (int d = 0; d < box->shape.rank; d++) {
    int64_t size = seam - traced.view.start[axis];
    if (traced.view.axis[d] != axis || traced.view.step[d] != 1 || size < 1 ||
        size >= box->shape.dims[d])
      continue;
    halves[0] = halves[1] = *box;
    halves[0].shape.dims[d] = size;
    halves[1].shape.dims[d] -= size, halves[1].view.start[d] += size;
    return d;
  }
  return -1;
}

static bool has_updated_piece(const tfcl_node *box, tfcl_value next) {
  tfcl_node halves[2];
  if (cut(box, next, halves) < 0) return box_of(*box, next).in[0]->op == TFCL_UPDATE_SLICE;
  return has_updated_piece(&halves[0], next) || has_updated_piece(&halves[1], next);
}

// Joins the values of the pieces of a box: their current values, for which it adds them to the
// loop; or, with `piece` as the index of the first, their final values.
static tfcl_value join_pieces(splitter *s, const tfcl_node *box, tfcl_carried whole, int *piece) {
  tfcl_node halves[2];
  int axis = cut(box, whole.next, halves);
  if (axis >= 0) {
    tfcl_value first = join_pieces(s, &halves[0], whole, piece);
    tfcl_value parts[] = {first, join_pieces(s, &halves[1], whole, piece)};
    return tfcl_concat(s->b, parts, 2, axis);
  }
  if (piece) return tfcl_reshape(s->b, s->loop.carried.at[(*piece)++].final, box->shape);
  tfcl_value next = tfcl_skip_reshape(tfcl_simplify(s->b, box_of(*box, whole.next), s->unit));
  tfcl_value initial = tfcl_simplify(s->b, box_of(*box, whole.initial), s->unit);
  int index = tfcl_carry(s->b, &s->loop, tfcl_reshape(s->b, initial, next->shape));
  s->loop.carried.at[index].next = next;
  return tfcl_reshape(s->b, s->loop.carried.at[index].current, box->shape);
}

static tfcl_value read_pieces(tfcl_builder *b, tfcl_node node, void *context) {
  const splitter *s = context;
  return tfcl_simplify(b, node.op == TFCL_VIEW ? trace_view(node) : node, s->unit);
}

static tfcl_node whole_box(tfcl_value x) {
  tfcl_node box = tfcl_make_node(TFCL_VIEW, x->dtype, x->shape, x, NULL);
  box.view = tfcl_whole_view(x->shape.rank);
  return box;
}

static bool is_worth_splitting(tfcl_value next) {
  tfcl_node box = whole_box(next), halves[2];
  return cut(&box, next, halves) >= 0 && has_updated_piece(&box, next);
}

tfcl_value tfcl_split_carried(tfcl_builder *b, tfcl_node node, const tfcl_unit *unit) {
  if (node.op != TFCL_WHILE) return tfcl_add_node(b, node);
  const tfcl_loop old = tfcl_loop_of(b, &node);
  splitter s = {b, unit, tfcl_loop_of(b, &node)};
  tfcl_values values = {0};
  for (int i = 0; i < old.carried.count; i++) {
    tfcl_node box = whole_box(old.carried.at[i].next);
    bool splits = is_worth_splitting(box.in[0]);
    TFCL_PUSH(b->arena, values, splits ? join_pieces(&s, &box, old.carried.at[i], NULL) : NULL);
  }
  if (s.loop.carried.count == old.carried.count) return tfcl_add_node(b, node);
  while (values.count < s.loop.carried.count) TFCL_PUSH(b->arena, values, NULL);
  tfcl_replace_carried(b, &s.loop, values.at);
  tfcl_rewrite_body(b, &s.loop, read_pieces, &s);
  tfcl_add_while(b, &s.loop);
  for (int i = 0, piece = old.carried.count; i < old.carried.count; i++) {
    tfcl_node box = whole_box(old.carried.at[i].next);
    values.at[i] = values.at[i] ? join_pieces(&s, &box, old.carried.at[i], &piece)
                                : s.loop.carried.at[i].final;
  }
  return tfcl_tuple(b, values.at, old.carried.count);
}
