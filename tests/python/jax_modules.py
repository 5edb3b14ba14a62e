"""Writes JAX functions as StableHLO, with inputs and JAX's results. It runs without TensorFlow."""

import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def integers(low, high, *shape):
    return RNG.integers(low, high, shape).astype(np.int32)


def with_gradient(fn):
    def forward_and_backward(*args):
        y, vjp = jax.vjp(fn, *args)
        return y, vjp(jnp.cos(y))

    return forward_and_backward


def elementwise(x, n):
    unit, unsigned = jnp.tanh(x), n.astype(jnp.uint32)
    math = lax.erf_inv(unit), jnp.cbrt(x), jax.nn.gelu(x, False), jax.nn.softplus(x), jnp.sign(x)
    bits = n >> 2, unsigned >> 2, n**3, n // 7, n % 7, lax.clz(n), jnp.nextafter(x, unit)
    half = (x.astype(jnp.float16) * 3).astype(jnp.float32)
    return math, bits, half, jnp.round(4 * x), jnp.isfinite(x), jnp.clip(x, 0, unit)


def convolutions(x, w):
    layout = ("NHWC", "HWIO", "NHWC")
    grouped = lax.conv_general_dilated(x, w[:, :, :2], (2, 1), "SAME", None, (1, 2), layout, 2)
    depthwise = lax.conv_general_dilated(x, w[:, :, :1], (1, 1), "VALID", None, None, layout, 4)
    transposed = lax.conv_transpose(x, w, (2, 2), "SAME")
    many, few = jnp.tile(x, 4) / 4, jnp.tile(w, (1, 1, 4, 1))
    cropped = lax.conv_general_dilated(many, few, (1, 1), ((1, 0), (-2, 3)), None, (1, 2), layout)
    return jnp.concatenate([y.ravel() for y in (grouped, depthwise, transposed, cropped)])


def pools(x):
    maxima = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    return lax.reduce_window(maxima, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "VALID")


def reductions(x):
    ties = jnp.round(x)
    scans = jnp.cumsum(x, 1), lax.cummax(x, 0, reverse=True), lax.cumlogsumexp(x, 1)
    return jnp.argmax(ties, 1), jnp.argmin(ties.at[2, 3].set(jnp.nan)), scans, (x > 1).any(0)


def sorts(x, n):
    special = x.at[0, :3].set(jnp.array([jnp.nan, -0.0, 0.0]))
    return jnp.argsort(special), jnp.sort(x, 0), jnp.lexsort((x, n % 3)), lax.top_k(jnp.round(x), 4)


def indexing(x, n):
    rows = n[0] % 6
    windows = jax.vmap(lambda row, start: lax.dynamic_slice(row, (start,), (3,)))(x, n[:, 0])
    gathered = x[rows], x[:, rows], x[rows, rows], jnp.take_along_axis(x, n % 9, 1), windows
    unique = jnp.array([4, 1])
    scattered = (
        x.at[n[0]].add(1.0),
        x.at[:, rows].max(x),
        x.at[unique].apply(jnp.exp, unique_indices=True),
    )
    return gathered, scattered, lax.dynamic_update_slice(x, x[:2, :3], (n[0, 0], n[0, 1]))


def control_flow(x, n):
    carry, stacked = lax.scan(lambda total, row: (total * 0.5 + row, total), x[0], x)
    chosen = lax.switch(n[0, 0] % 3, [jnp.sin, jnp.cos, jnp.abs], x)
    return carry, stacked, chosen, jax.random.normal(jax.random.key(n[1, 1]), (5,))


def complex_numbers(x, n):
    z = lax.complex(x, jnp.cos(3 * x))
    math = (
        jnp.exp(z) / z,
        jnp.sqrt(z) * jnp.log(z.conj()),
        jnp.tanh(z) ** 1.5,
        jnp.where(x > 0, z, 1j),
    )
    sums = z.sum(0), z.prod(1), jnp.cumsum(z, 1), z @ z.T, jnp.convolve(z[0], z[1, :3])
    moved = z[n[0] % 6], z.at[n[0] % 6].add(z[:1]), jnp.sort(jnp.round(z)), jnp.pad(z, 1)[::-1]
    spectra = jnp.fft.fft2(z), jnp.fft.ifft(z), jnp.fft.rfft(x), jnp.fft.irfft(z, 17), abs(z)
    looped = lax.fori_loop(0, 20, lambda _, w: 0.3 * w * w + 0.1j, z / 4)
    return [(y.real, y.imag) for y in (*math, *sums, *moved, *spectra, looped)], z == z[0]


def transformer_loss(weights, tokens, heads):
    def normalized(x):
        return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)

    x = weights["tokens"][tokens[:, :-1]] + weights["positions"]
    for attend, merge, widen, narrow in weights["layers"]:
        q, k, v = (normalized(x) @ attend).reshape(3, *x.shape[:2], heads, -1)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / q.shape[-1] ** 0.5
        scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -1e9)
        x += jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape) @ merge
        x += jax.nn.gelu(normalized(x) @ widen) @ narrow
    logits = jax.nn.log_softmax(normalized(x) @ weights["tokens"].T)
    return -jnp.take_along_axis(logits, tokens[:, 1:, None], -1).mean()


def transformer_step(layers, width, length, vocab):
    """One step of gradient descent with momentum, from zero. The momentum is the gradient."""

    def step(weights, momentum, tokens):
        loss, gradients = jax.value_and_grad(transformer_loss)(weights, tokens, 4)
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, gradients)
        return loss, jax.tree.map(lambda w, m: w - 0.1 * m, weights, momentum), momentum

    shapes = (3, 1, width, width), (width, width), (width, 4 * width), (4 * width, width)
    blocks = [[normal(*shape) / width**0.5 for shape in shapes] for _ in range(layers)]
    tables = {"tokens": normal(vocab, width) / 4, "positions": normal(length, width) / 4}
    weights = {**tables, "layers": blocks}
    return step, weights, jax.tree.map(np.zeros_like, weights), integers(0, vocab, 4, length + 1)


def cases():
    pair = normal(6, 9), integers(-20, 20, 6, 9)
    for fn in elementwise, sorts, indexing, control_flow, complex_numbers:
        yield fn.__name__, fn, *pair
    yield "reductions", reductions, pair[0]
    yield "convolutions", with_gradient(convolutions), normal(2, 7, 8, 4), normal(3, 2, 4, 4)
    yield "pools", with_gradient(pools), normal(2, 7, 8, 3)
    yield "transformer", *transformer_step(1, 32, 12, 50)
    yield "large_transformer", *transformer_step(4, 256, 128, 4096)


if __name__ == "__main__":
    folder, *wanted = sys.argv[1:]
    for name, fn, *args in cases():
        if name in wanted:
            lowered = jax.jit(fn, keep_unused=True).lower(*args)
            generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
            results = [np.asarray(y).tolist() for y in jax.tree.leaves(lowered.compile()(*args))]
            inputs = [x.tolist() for x in jax.tree.leaves(args)]  # NumPy's releases may differ.
            case = lowered.as_text(debug_info=True), generic, inputs, results
            Path(folder, name).write_bytes(pickle.dumps(case))
