"""Bilinear grid sampling, as in spatial transformer networks: a kernel and its backward kernel.

`images` is [batch, height, width, channels], and `points` is [batch, rows, columns, 2]: an x and a
y in pixels for each result. Pixels outside an image are zero. Run this file to check the op.
"""

from typing import Any

import tensorflow as tf
import tfcl


def reference(images: Any, points: Any) -> Any:
    """The same computation in TensorFlow ops."""
    batch, height, width, channels = tf.unstack(tf.shape(images))
    pixels = tf.reshape(images, [-1, channels])
    first_rows = tf.range(batch)[:, None, None] * height
    x, y = tf.unstack(points, 2, axis=-1)
    terms = []
    for row, down in (tf.floor(y), 1 - (y - tf.floor(y))), (tf.floor(y) + 1, y - tf.floor(y)):
        for column, across in (
            (tf.floor(x), 1 - (x - tf.floor(x))),
            (tf.floor(x) + 1, x - tf.floor(x)),
        ):
            r, c = tf.cast(row, tf.int32), tf.cast(column, tf.int32)
            inside = (r >= 0) & (r < height) & (c >= 0) & (c < width)
            values = tf.gather(pixels, tf.where(inside, (first_rows + r) * width + c, 0))
            terms.append(values * tf.where(inside, down * across, 0)[..., None])
    return tf.add_n(terms)


def reference_backward(images: Any, points: Any, grads: Any) -> Any:
    with tf.GradientTape() as tape:
        tape.watch([images, points])
        samples = reference(images, points)
    return tape.gradient(samples, [images, points], grads)


HEADER = """
typedef struct {
  int at;                // Where the pixel's channels start. Any pixel will do if it is outside,
  T weight, by_x, by_y;  // since these are then zero: its share, and that share's derivatives.
} corner;

corner corner_of(int k, __global const T *point, int image, const int *shape) {
  T x = floor(point[0]) + k % 2, y = floor(point[1]) + k / 2;
  if (!(x >= 0 && x < shape[2] && y >= 0 && y < shape[1])) return (corner){0, 0, 0, 0};
  T across = 1 - fabs(point[0] - x), down = 1 - fabs(point[1] - y);
  int pixel = (image * shape[1] + (int)y) * shape[2] + (int)x;
  return (corner){pixel * shape[3], across * down, k % 2 ? down : -down, k / 2 ? across : -across};
}
"""

# A work-item for each point.
FORWARD = """
int image = get_global_id(1), p = image * get_global_size(0) + get_global_id(0);
int channels = images_shape[3];
corner c[4];
for (int k = 0; k < 4; k++) c[k] = corner_of(k, points + 2 * p, image, images_shape);
for (int i = 0; i < channels; i++)
  samples[p * channels + i] =
      c[0].weight * images[c[0].at + i] + c[1].weight * images[c[1].at + i] +
      c[2].weight * images[c[2].at + i] + c[3].weight * images[c[3].at + i];
"""

# Points may share a pixel. So either an image has one work-item, which suits a CPU, or the
# work-items add atomically, which suits a GPU. tfcl autotunes between the two.
BACKWARD = """
int image = get_global_id(1), count = points_shape[1] * points_shape[2];
int channels = images_shape[3];
for (int p = image * count + get_global_id(0); p < (image + 1) * count; p += get_global_size(0)) {
  __global const T *grad = grads + p * channels;
  T by_x = 0, by_y = 0;
  for (int k = 0; k < 4; k++) {
    corner c = corner_of(k, points + 2 * p, image, images_shape);
    T sum = 0;
    {
#pragma clang fp reassociate(on)
      for (int i = 0; i < channels; i++) sum += grad[i] * images[c.at + i];
    }
    by_x += c.by_x * sum, by_y += c.by_y * sum;
    for (int i = 0; i < channels && c.weight != 0; i++)
      if (ATOMIC) tfcl_atomic_add(d_images + c.at + i, c.weight * grad[i]);
      else d_images[c.at + i] += c.weight * grad[i];
  }
  d_points[2 * p] = by_x, d_points[2 * p + 1] = by_y;
}
"""

backward = tfcl.kernel(
    "grid_sample_backward",
    "T images, T points, T grads",
    "T d_images, T d_points",
    BACKWARD,
    header=HEADER,
    types=[tf.float16, tf.bfloat16, tf.float32],
    shapes=lambda images, points, grads: [images, points],
    zeroed="d_images",
    configs=[{"ATOMIC": False}, {"ATOMIC": True}],
    grid=lambda images, points, grads, ATOMIC: [points[1] * points[2] if ATOMIC else 1, points[0]],
    fallback=reference_backward,
)

grid_sample = tfcl.kernel(
    "grid_sample",
    "T images, T points",
    "T samples",
    FORWARD,
    header=HEADER,
    types=[tf.float16, tf.bfloat16, tf.float32],
    shapes=lambda images, points: [*points[:3], images[3]],
    grid=lambda images, points: [points[1] * points[2], points[0]],
    gradient=lambda inputs, outputs, grads: backward(*inputs, *grads),
    fallback=reference,
)

if __name__ == "__main__":
    pictures, coordinates = tf.random.normal([2, 9, 11, 5]), tf.random.uniform([2, 6, 7, 2], -2, 12)
    tfcl.testing.check(grid_sample, pictures, coordinates)
    print("The kernels agree with the reference, and the gradients with finite differences.")
