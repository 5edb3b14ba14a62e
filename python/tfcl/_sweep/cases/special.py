"""Special functions, and samples from distributions whose parameters are tensors."""

import numpy as np

from tfcl._sweep.cases.common import EMPTY, MATRIX, RANK_7, case, gradient_case, int32, scalar
from tfcl._sweep.data import normal, positive

BESSEL = " ".join(
    f"Bessel{name.format(n)}" for name in ("I{}", "I{}e", "J{}", "K{}", "K{}e", "Y{}") for n in "01"
)
INTEGRALS = "Dawsn Expint FresnelCos FresnelSin Spence"
FRACTIONS = 1 / (1 + np.exp(normal(3, 25)))

# The CPU's float32 Y1 is NaN at 0, where the limit is -infinity.
case(f"{BESSEL} {INTEGRALS}".replace(" BesselY1", ""), x=MATRIX)
case("BesselY1", x=np.where(MATRIX == 0, np.float32(7), MATRIX))
case("Erfinv Ndtri", x=np.concatenate([MATRIX, FRACTIONS]))
gradient_case(f"{BESSEL} Dawsn Expint Spence", x=2 * positive(3, 25))
gradient_case("Erfinv Ndtri FresnelCos FresnelSin", x=FRACTIONS.clip(0.1, 0.9))
case(f"{BESSEL} {INTEGRALS} Erfinv Ndtri", x=EMPTY)

for a, x in ((3 * positive(3, 25), 3 * positive(3, 25)), (positive(3, 1), positive(25))):
    gradient_case("Igamma Igammac", a=a, x=x)
    case("IgammaGradA", a=a, x=x)
    case("RandomGammaGrad", alpha=a, sample=x)
    gradient_case("Zeta", x=a + 1.25, q=x + 0.5)
    gradient_case("Polygamma", a=np.floor(a).clip(0, 4), x=x + 0.5)
case("Igamma Igammac IgammaGradA Polygamma", a=EMPTY, x=positive(3))
case("RandomGammaGrad", alpha=positive(3), sample=EMPTY)
case("Zeta", x=EMPTY, q=EMPTY)
gradient_case("Betainc", a=3 * positive(3, 25), b=3 * positive(3, 25), x=FRACTIONS)
case("Betainc", a=scalar(0.5), b=positive(3, 25), x=scalar(0.25))
case("Betainc", a=EMPTY, b=scalar(2), x=EMPTY)

case("NextAfter", x1=MATRIX, x2=MATRIX[0, ::-1].copy())
gradient_case("NextAfter", x1=normal(3, 25), x2=normal(25))

for exclusive in (False, True):
    for reverse in (False, True):
        flags = {"exclusive": exclusive, "reverse": reverse}
        case("CumulativeLogsumexp", x=50 * normal(3, 70), axis=-1 if exclusive else 1, **flags)
gradient_case("CumulativeLogsumexp", x=normal(9, 4), axis=0, exclusive=False, reverse=False)
for x in (EMPTY, RANK_7, np.array([[-np.inf, -np.inf, 1, -np.inf, 2]], np.float32)):
    case("CumulativeLogsumexp", x=x, axis=1, exclusive=False, reverse=False)

# Larger batches would be shared among the CPU's threads, each with a stream of its own.
LOGITS = np.concatenate([MATRIX.clip(-np.inf, 3), np.full((1, 25), -np.inf, np.float32)])
for logits, count, output in (
    (LOGITS, 3, np.int64),
    (normal(1, 300), 101, np.int32),
    (normal(2, 1), 2, np.int64),
    (normal(2, 3), 0, np.int64),
    (EMPTY, 2, np.int64),
):
    arguments = {"logits": logits, "num_samples": count, "output_dtype": output}
    case("Multinomial", **arguments, seed=5, seed2=-7)
    case("StatelessMultinomial", **arguments, seed=np.array([2**40, -1]))

# The samples are not the CPU's, so these are of distributions that are too narrow to tell.
for shape, means in ((int32(3, 25), 5e4 + 1e3 * positive(3)), (int32(0, 2), scalar(1))):
    bounds = {"minvals": scalar(-1), "maxvals": np.array([6e4], np.float32)}
    arguments = {"shape": shape, "means": means, "stdevs": scalar(2**-24), **bounds}
    case("ParameterizedTruncatedNormal", **arguments, seed=5, seed2=-7)
