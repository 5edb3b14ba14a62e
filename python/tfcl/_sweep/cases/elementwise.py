"""Arithmetic, logic, casts and activations."""

import numpy as np
import tensorflow as tf

from tfcl._sweep.cases.common import EMPTY, MATRIX, RANK_7, SPECIAL, case, gradient_case, scalar
from tfcl._sweep.data import booleans, integers, normal, positive

for x in (MATRIX, RANK_7, EMPTY, scalar(0.7)):
    case("Abs Neg Sign Floor Ceil Rint Round Square Sqrt Rsqrt Reciprocal Inv Exp Expm1", x=x)
    case("Log Log1p Tanh Erfc Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh", x=x)
    case("Lgamma IsNan IsInf IsFinite Sigmoid Invert PopulationCount", x=x)
    case("Erf", x=np.asarray(np.clip(x, -1e5, 1e5)))  # In float64 the CPU gives NaN at infinity.
    case("LogicalNot", x=x > 0)
    case("Relu Relu6 LeakyRelu Elu Selu Softplus Softsign", features=x)
    dy = normal(*x.shape)
    case("SqrtGrad RsqrtGrad TanhGrad SigmoidGrad ReciprocalGrad InvGrad", y=x, dy=dy)
    case("ReluGrad Relu6Grad LeakyReluGrad SoftplusGrad SoftsignGrad", gradients=dy, features=x)
    case("EluGrad", gradients=dy, outputs=x)
    # TensorFlow 2.22 changed the first at NaN, and the second at 0.
    case("SeluGrad", gradients=dy, outputs=np.where(np.isnan(x), np.float32(1), x))
    case("Digamma", x=np.where(x == 0, np.float32(1), x))
    case("AddN", inputs=[x, dy, normal(*x.shape)])
    case("ApproximateEqual", x=x, y=dy, tolerance=1.0)
    case("ClipByValue", t=x, clip_value_min=scalar(1), clip_value_max=scalar(2))
    case("CheckNumerics", tensor=dy, message="fine")

NONZERO = np.array([3, -7, 1, -1, 11] * 5, np.float32)
for x, y in ((SPECIAL[:, None], SPECIAL), (RANK_7, 1 + positive(2, 1, 1, 1)), (EMPTY, scalar(2))):
    case("Add AddV2 Sub Mul RealDiv Maximum Minimum SquaredDifference Atan2", x=x, y=y)
    case("DivNoNan MulNoNan Xdivy Xlogy Xlog1py BitwiseAnd BitwiseOr BitwiseXor", x=x, y=y)
    case("Equal NotEqual Less LessEqual Greater GreaterEqual", x=x, y=y)
    case("Div TruncateDiv FloorDiv Mod TruncateMod FloorMod Pow", "f", x=x, y=y)
    case("LogicalAnd LogicalOr", x=x > 0, y=y > 1)
case("Div TruncateDiv FloorDiv Mod TruncateMod FloorMod", "iu", x=9 * normal(3, 25), y=NONZERO)
case("Pow", "iu", x=normal(3, 25), y=integers(0, 70, 25))
case("LeftShift RightShift", x=9 * normal(3, 25), y=integers(-2, 70, 25))
case("Equal NotEqual", x=normal(2), y=normal(3), incompatible_shape_error=False)
case("Cross", a=normal(25, 3), b=normal(25, 3))
case("Select", condition=booleans(3), x=MATRIX, y=normal(3, 25))
case("SelectV2", condition=booleans(25), t=normal(3, 1), e=scalar(2))

for dtype in (tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.bool):
    case("Cast", x=MATRIX, DstT=dtype)
for dtype in (tf.int8, tf.int16, tf.int32, tf.int64):
    case("Cast", x=9 * normal(70), DstT=dtype)
for dtype in (tf.uint8, tf.uint16, tf.uint32, tf.uint64):
    case("Cast", x=9 * positive(70), DstT=dtype)
for dtype in (tf.bfloat16, tf.float32):
    case("Cast", "f", x=MATRIX.astype(np.float64) / 3, DstT=dtype, Truncate=True)
case("Bitcast", input=normal(40, 2), type=tf.uint16)
case("Bitcast", input=normal(70), type=tf.int8)

Z = (MATRIX.clip(-9, 9) + 1j * normal(3, 25))[:, 3:].astype(np.complex64)
gradient_case("Conj", input=Z)
gradient_case("Div Pow", "c", x=Z, y=Z[0] / 5 + 0.5)
case("BatchMatMulV3", "c", x=Z[None], y=Z, Tout=tf.complex64, adj_y=True)
gradient_case("Sqrt Rsqrt Reciprocal Tanh Sigmoid Log Exp Sign", "c", x=Z / 3 + 0.1)
for dtype in (tf.complex64, tf.complex128):
    case("Cast", x=9 * normal(70), DstT=dtype)
gradient_case("Real Imag Angle", input=Z, Tout=tf.float32)
gradient_case("ComplexAbs", x=Z, Tout=tf.float32)
gradient_case("Complex", real=normal(3, 25), imag=normal(25), Tout=tf.complex64)
