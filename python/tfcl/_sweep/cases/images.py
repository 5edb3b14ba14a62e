"""Resizing, warping and colour."""

import numpy as np

from tfcl._sweep.cases.common import IMAGE, case, int32, scalar
from tfcl._sweep.data import normal, positive

for size, mode in (
    ([11, 4], {}),
    ([4, 13], {"align_corners": True}),
    ([10, 5], {"half_pixel_centers": True}),
):
    dy = normal(2, *size, 4)
    case("ResizeNearestNeighbor ResizeBilinear ResizeBicubic", images=IMAGE, size=size, **mode)
    case("ResizeNearestNeighborGrad", grads=dy, size=[7, 6], **mode)
    case("ResizeBilinearGrad ResizeBicubicGrad", grads=dy, original_image=IMAGE, **mode)
case("ResizeArea", images=IMAGE, size=[3, 8])
for i, name in enumerate(
    (
        "lanczos1",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "box",
        "triangle",
        "keyscubic",
        "mitchellcubic",
    )
):
    attrs = {
        "scale": [0.6, 1.5],
        "translation": [0.5, -1.0],
        "kernel_type": name,
        "antialias": i % 3 > 0,
    }
    case("ScaleAndTranslate", images=IMAGE, size=[5, 9], **attrs)
    case("ScaleAndTranslateGrad", grads=normal(2, 5, 9, 4), original_image=IMAGE, **attrs)

# Eighths are exact, so that a coordinate lies on the same side of a pixel's edge everywhere.
TRANSFORMS = np.array(
    [[2.5, 1, -9, -0.75, 3.125, -8, 0, 0], [1, 0.5, 0.5, 0, 1, -1, -0.25, 0]], "f"
)
for fill_mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
    attrs = {"images": IMAGE, "output_shape": [8, 9], "fill_mode": fill_mode}
    case("ImageProjectiveTransformV2", transforms=TRANSFORMS[:1], interpolation="NEAREST", **attrs)
    case(
        "ImageProjectiveTransformV3",
        "f",
        transforms=TRANSFORMS,
        fill_value=scalar(3),
        interpolation="BILINEAR",
        **attrs,
    )
case(
    "ImageProjectiveTransformV3",
    "iu",
    transforms=TRANSFORMS[:1],
    fill_value=scalar(3),
    interpolation="BILINEAR",
    **attrs,
)

BOXES = {
    "boxes": np.array([[0, 0, 1, 1], [0.75, 0.125, -0.25, 0.625], [0.25, 0.5, 0.5, 1.5]], "f"),
    "box_ind": int32(1, 0, 1),
}
for size, method in (([5, 3], "bilinear"), ([5, 3], "nearest"), ([1, 9], "bilinear")):
    dy = normal(3, *size, 4)
    case(
        "CropAndResize",
        image=IMAGE,
        crop_size=size,
        method=method,
        extrapolation_value=2.0,
        **BOXES,
    )
    case("CropAndResizeGradImage", grads=dy, image_size=IMAGE.shape, method=method, **BOXES)
    if method == "bilinear":
        case("CropAndResizeGradBoxes", grads=dy, image=IMAGE, **BOXES)

# With one channel, the conditions of two corners are scalars that LLVM vectorizes together.
case("CropAndResizeGradBoxes", grads=normal(3, 1, 2, 1), image=IMAGE[..., :1], **BOXES)

COLORS = np.minimum(positive(2, 5, 7, 3) / 2, 1)
COLORS[0, 0, :3] = [[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0]]
case("RGBToHSV HSVToRGB", images=COLORS)
case("AdjustHue", images=COLORS, delta=scalar(-0.3))
case("AdjustSaturation", images=COLORS, scale=scalar(1.7))
case("AdjustContrastv2", images=COLORS, contrast_factor=scalar(0.4))
