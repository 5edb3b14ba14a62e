// suppression.c: the ops of object detection that select boxes by non-maximum suppression.
#include <math.h>

#include "ops/lib/indexing.h"
#include "ops/lib/nms.h"

// The variant of an op on one list of boxes. Each version has more inputs than the one before.
enum { V1 = 1, V2, V3, V4, V5, WITH_OVERLAPS };

static tfcl_value scalar_input(tfcl_builder *b, const tfcl_args *args, int k, const char *name) {
  tfcl_require_rank(b, args->in[k], 0, name);
  return args->in[k];
}

static int64_t size_input(tfcl_builder *b, const tfcl_args *args, int k, const char *name,
                          int least) {
  int64_t size = tfcl_const_int(b, scalar_input(b, args, k, name), name);
  tfcl_require(b, size >= least, "%s must be %s", name, least ? "positive" : "non-negative");
  return b->error ? 0 : size;
}

static void assert_fraction(tfcl_builder *b, tfcl_value x, const char *name) {
  tfcl_assert(b, tfcl_eq(b, x, tfcl_clip(b, x, 0, 1)), NULL, TFCL_INVALID_ARGUMENT,
              "%s must be in [0, 1]", name);
}

// Appends zeros along `axis`.
static tfcl_value pad_to(tfcl_builder *b, tfcl_value x, int64_t axis, int64_t size) {
  return tfcl_pad(b, x, tfcl_number(b, x, 0), tfcl_with_size(x->shape, axis, size),
                  (tfcl_pad_attrs){.axes = 1 << axis});
}

// Per slot of a selection: whether it has a box.
static tfcl_value is_filled(tfcl_builder *b, tfcl_value counts, tfcl_shape slots) {
  return tfcl_lt(b, tfcl_iota(b, TFCL_I32, slots, 1), tfcl_broadcast_along(b, counts, slots, 0));
}

// The selected ones of boxes [images, n, 4]. An index of -1 gives zeros.
static tfcl_value take_boxes(tfcl_builder *b, tfcl_value boxes, tfcl_value indices, int64_t size) {
  return pad_to(b, tfcl_take(b, boxes, indices, 1, 1), 1, size);
}

static void read_thresholds(tfcl_builder *b, const tfcl_args *args, tfcl_nms *nms) {
  int version = args->def->variant;
  nms->dtype = tfcl_attr_of(args, "T")->name ? tfcl_type_attr(args, "T") : TFCL_F32;
  nms->max_overlap = version == V1 ? tfcl_real_attr(b, args, "iou_threshold", args->in[1])
                                   : scalar_input(b, args, 3, "the threshold of overlap");
  nms->min_score = version < V3 ? tfcl_number(b, args->in[1], -tfcl_largest_float(nms->dtype))
                                : scalar_input(b, args, 4, "score_threshold");
  nms->max_overlap = tfcl_widen(b, tfcl_convert(b, nms->max_overlap, nms->dtype));
  nms->min_score = tfcl_widen(b, tfcl_convert(b, nms->min_score, nms->dtype));
  if (version != WITH_OVERLAPS) assert_fraction(b, nms->max_overlap, "iou_threshold");
  if (version != V5) return;
  tfcl_value sigma = scalar_input(b, args, 5, "soft_nms_sigma"), zero = tfcl_number(b, sigma, 0);
  tfcl_require(b, tfcl_const_true(b, tfcl_le(b, zero, sigma)), "soft_nms_sigma must be >= 0");
  if (tfcl_const_true(b, tfcl_lt(b, zero, sigma))) nms->sigma = sigma;
}

static tfcl_selection select_from_list(tfcl_builder *b, const tfcl_args *args, int64_t max_size) {
  tfcl_nms nms = {args->in[0]};
  int64_t count = nms.geometry->shape.dims[0];
  if (args->def->variant == WITH_OVERLAPS) {
    tfcl_require_shape(b, nms.geometry, TFCL_SHAPE(count, count), "overlaps, which is square,");
  } else {
    tfcl_require_rank(b, nms.geometry, 2, "boxes");
    tfcl_require(b, nms.geometry->shape.dims[1] == 4, "boxes must have 4 columns");
    nms.geometry = tfcl_reshape(b, nms.geometry, TFCL_SHAPE(1, count, 4));
  }
  tfcl_require_shape(b, args->in[1], TFCL_SHAPE(count), "scores");
  nms.scores = tfcl_reshape(b, args->in[1], TFCL_SHAPE(1, count));
  nms.limit = tfcl_min_i64(max_size, count);
  read_thresholds(b, args, &nms);
  return tfcl_select_boxes(b, nms);
}

// Passes on a row of the indices, and one of the scores' bits.
static tfcl_value count_selected(tfcl_builder *b, const tfcl_args *args) {
  tfcl_selection s = select_from_list(b, args, size_input(b, args, 2, "max_output_size", 0));
  tfcl_value rows[] = {s.indices, tfcl_bitcast(b, s.scores, TFCL_I32)};
  args->out[1] = tfcl_concat(b, rows, 2, 0);
  return s.counts;
}

static tfcl_value non_max_suppression(tfcl_builder *b, const tfcl_args *args) {
  tfcl_selection s;
  int64_t size;
  if (tfcl_int_attr(args, "pad_to_max_output_size")) {
    size = size_input(b, args, 2, "max_output_size", 0);
    s = select_from_list(b, args, size);
    s.indices = pad_to(b, s.indices, 1, size), s.scores = pad_to(b, s.scores, 1, size);
  } else {
    s.counts = args->in[args->inputs - 2], size = tfcl_const_int(b, s.counts, "the count");
    tfcl_value rows =
        tfcl_convert(b, tfcl_slice(b, args->in[args->inputs - 1], 1, 0, size), TFCL_I32);
    s.indices = tfcl_slice(b, rows, 0, 0, 1);
    s.scores = tfcl_bitcast(b, tfcl_slice(b, rows, 0, 1, 1), TFCL_F32);
  }
  if (args->def->variant == V5) args->out[1] = tfcl_flatten(b, s.scores);
  args->out[1 + (args->def->variant == V5)] = tfcl_reshape(b, s.counts, TFCL_SCALAR);
  return tfcl_flatten(b, s.indices);
}

// Selects in each class, and then takes each image's best. A tie goes to the lower class.
static tfcl_value combined_suppression(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value boxes = args->in[0], scores = args->in[1];
  tfcl_require_rank(b, boxes, 4, "boxes");
  tfcl_require_rank(b, scores, 3, "scores");
  const int64_t *dims = boxes->shape.dims, images = dims[0], count = dims[1], sets = dims[2];
  int64_t classes = scores->shape.dims[2];
  tfcl_require(b, dims[3] == 4, "boxes must have 4 columns");
  tfcl_require(b, sets == 1 || sets == classes,
               "third dimension of boxes must be either 1 or num classes");
  tfcl_require_shape(b, scores, TFCL_SHAPE(images, count, classes), "scores");
  int64_t per_class = size_input(b, args, 2, "max_size_per_class", 1);
  int64_t size = size_input(b, args, 3, "max_total_size", 1),
          limit = tfcl_min_i64(per_class, count);
  tfcl_value max_overlap = scalar_input(b, args, 4, "iou_threshold");
  tfcl_value min_score = scalar_input(b, args, 5, "score_threshold");
  if (b->error) return boxes;
  assert_fraction(b, max_overlap, "iou_threshold");
  if (tfcl_int_attr(args, "pad_per_class"))
    size = tfcl_min_i64(size, per_class * tfcl_min_i64(classes, size));
  tfcl_selection s = tfcl_select_boxes(
      b, (tfcl_nms){
             tfcl_reshape(b, tfcl_move_axis(b, boxes, 2, 1), TFCL_SHAPE(images * sets, count, 4)),
             tfcl_reshape(b, tfcl_swap_last_axes(b, scores), TFCL_SHAPE(images * classes, count)),
             max_overlap, min_score, NULL, TFCL_F32, limit});

  tfcl_shape by_image = TFCL_SHAPE(images, classes * limit);
  scores = tfcl_where_else(b, is_filled(b, s.counts, s.scores->shape), s.scores, -INFINITY);
  scores = tfcl_reshape(b, scores, by_image);
  tfcl_value order = tfcl_argsort(b, scores, true, tfcl_min_i64(size, classes * limit));
  tfcl_value totals =
      tfcl_reduce(b, TFCL_ADD, tfcl_reshape(b, s.counts, TFCL_SHAPE(images, classes)), 2);
  tfcl_value filled = is_filled(b, totals, order->shape);
  tfcl_value labels = tfcl_div(b, order, tfcl_integer(b, TFCL_I32, limit));
  args->out[1] =
      pad_to(b, tfcl_where_else(b, filled, tfcl_take(b, scores, order, 1, 1), 0), 1, size);
  args->out[2] = pad_to(b, tfcl_where_else(b, filled, labels, 0), 1, size);
  args->out[3] = tfcl_min(b, totals, tfcl_integer(b, TFCL_I32, size));
  tfcl_value indices = tfcl_take(b, tfcl_reshape(b, s.indices, by_image), order, 1, 1);
  if (sets > 1) indices = tfcl_add(b, tfcl_scaled(b, indices, (double)sets), labels);
  boxes = take_boxes(b, tfcl_reshape(b, boxes, TFCL_SHAPE(images, count * sets, 4)),
                     tfcl_where_else(b, filled, indices, -1), size);
  return tfcl_int_attr(args, "clip_boxes") ? tfcl_clip(b, boxes, 0, 1) : boxes;
}

// Faster R-CNN's decoding. Anchors and the result have corners along their last axis. The deltas
// move each centre by a fraction of the size, and give the logarithm of the size's growth.
static tfcl_value decode_boxes(tfcl_builder *b, tfcl_value anchors, tfcl_value deltas) {
  tfcl_value low = tfcl_slice(b, anchors, 2, 0, 2),
             size = tfcl_sub(b, tfcl_slice(b, anchors, 2, 2, 2), low);
  tfcl_value centre = tfcl_add(b, tfcl_add(b, low, tfcl_scaled(b, size, 0.5)),
                               tfcl_mul(b, size, tfcl_slice(b, deltas, 2, 0, 2)));
  tfcl_value growth =
      tfcl_min(b, tfcl_slice(b, deltas, 2, 2, 2), tfcl_number(b, deltas, log(1000.0 / 16)));
  tfcl_value half = tfcl_scaled(b, tfcl_mul(b, size, tfcl_exp(b, growth)), 0.5);
  return tfcl_concat(b, (tfcl_value[]){tfcl_sub(b, centre, half), tfcl_add(b, centre, half)}, 2, 2);
}

static bool require_proposal_shapes(tfcl_builder *b, const tfcl_args *args) {
  const int64_t *dims = args->in[0]->shape.dims;
  tfcl_require_rank(b, args->in[0], 4, "scores");
  if (!tfcl_require_rank(b, args->in[1], 4, "bbox_deltas")) return false;
  tfcl_require_shape(b, args->in[1], TFCL_SHAPE(dims[0], dims[1], dims[2], 4 * dims[3]),
                     "bbox_deltas");
  tfcl_require_shape(b, args->in[2], TFCL_SHAPE(dims[0], 5), "image_info");
  return tfcl_require_shape(b, args->in[3], TFCL_SHAPE(dims[1], dims[2], 4 * dims[3]), "anchors");
}

// The best anchors' boxes are clipped to the image, and dropped if a side is short. A row of
// image_info starts with the height, the width and the scale.
static tfcl_value generate_proposals(tfcl_builder *b, const tfcl_args *args) {
  tfcl_value scores = args->in[0];
  require_proposal_shapes(b, args);
  tfcl_value max_overlap = scalar_input(b, args, 4, "nms_threshold"),
             min_size = scalar_input(b, args, 6, "min_size");
  int64_t images = scores->shape.dims[0], count = tfcl_extent(&scores->shape, 1, 4);
  int64_t best = tfcl_min_i64(count, size_input(b, args, 5, "pre_nms_topn", 1));
  int64_t size = tfcl_int_attr(args, "post_nms_topn");
  if (!tfcl_require(b, size > 0, "post_nms_topn must be positive")) return scores;
  assert_fraction(b, max_overlap, "nms_threshold");
  scores = tfcl_reshape(b, scores, TFCL_SHAPE(images, count));
  tfcl_value order = tfcl_argsort(b, scores, true, best);
  tfcl_value boxes = decode_boxes(
      b, tfcl_take(b, tfcl_reshape(b, args->in[3], TFCL_SHAPE(count, 4)), order, 0, 0),
      tfcl_take(b, tfcl_reshape(b, args->in[1], TFCL_SHAPE(images, count, 4)), order, 1, 1));
  tfcl_value info = tfcl_reshape(b, args->in[2], TFCL_SHAPE(images, 1, 5)),
             sides = tfcl_slice(b, info, 2, 0, 2);
  boxes = tfcl_min(b, boxes, tfcl_concat(b, (tfcl_value[]){sides, sides}, 2, 2));
  boxes = tfcl_max(b, boxes, tfcl_number(b, boxes, 0));
  sides = tfcl_sub(b, tfcl_slice(b, boxes, 2, 2, 2), tfcl_slice(b, boxes, 2, 0, 2));
  tfcl_value is_long = tfcl_le(b, tfcl_mul(b, min_size, tfcl_slice(b, info, 2, 2, 1)), sides);
  scores = tfcl_where_else(b, tfcl_reduce(b, TFCL_AND, is_long, 4),
                           tfcl_take(b, scores, order, 1, 1), -INFINITY);
  tfcl_selection s =
      tfcl_select_boxes(b, (tfcl_nms){boxes, scores, max_overlap, tfcl_number(b, scores, -INFINITY),
                                      NULL, TFCL_F32, tfcl_min_i64(size, best)});
  args->out[1] = pad_to(b, s.scores, 1, size);
  return take_boxes(
      b, boxes, tfcl_where_else(b, is_filled(b, s.counts, s.indices->shape), s.indices, -1), size);
}

enum { FLOAT32 = 1 << TFCL_F32 };

// On a CPU, TensorFlow's priority queue is faster for one list, since it never looks at most boxes.
#define ON_ONE_LIST(name, types, version, const_args, flags)                     \
  {                                                                              \
    name, non_max_suppression, types, version, TFCL_ARG(2) | (const_args),       \
        TFCL_SHAPE_FN_PASSES_ON | (flags), count_selected, .host_types = (types) \
  }

const tfcl_op_def tfcl_suppression_ops[] = {
    ON_ONE_LIST("NonMaxSuppression", FLOAT32, V1, 0, 0),
    ON_ONE_LIST("NonMaxSuppressionV2", TFCL_FLOATS, V2, 0, 0),
    ON_ONE_LIST("NonMaxSuppressionV3", TFCL_FLOATS, V3, 0, 0),
    ON_ONE_LIST("NonMaxSuppressionV4", TFCL_FLOATS, V4, 0, TFCL_MAY_PAD),
    ON_ONE_LIST("NonMaxSuppressionV5", TFCL_FLOATS, V5, TFCL_ARG(5), TFCL_MAY_PAD),
    ON_ONE_LIST("NonMaxSuppressionWithOverlaps", FLOAT32, WITH_OVERLAPS, 0, 0),
    {"CombinedNonMaxSuppression", combined_suppression, FLOAT32, 0, TFCL_ARG(2) | TFCL_ARG(3)},
    {"GenerateBoundingBoxProposals", generate_proposals, FLOAT32, 0, TFCL_ARG(5)},
    {0},
};
