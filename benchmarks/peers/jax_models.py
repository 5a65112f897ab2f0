"""The dense workloads of torch_models.py in JAX: weights, a loss and stacked random batches."""

from collections.abc import Callable
from itertools import count, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import optax
import workloads as w
from jax import Array

Loss = Callable[[Any, Array, Array, Array], Array]  # weights, x, y, a random key
Problem = tuple[Any, Loss, Array, Array]
_seeds = count()


def normal(*shape: int) -> Array:
    return jax.random.normal(jax.random.key(next(_seeds)), shape)


def new_linear(inputs: int, outputs: int) -> tuple[Array, Array]:
    return normal(inputs, outputs) / (3 * inputs) ** 0.5, jnp.zeros(outputs)


def new_norm(width: int) -> tuple[Array, Array]:
    return jnp.ones(width), jnp.zeros(width)


def linear(layer: Any, x: Array) -> Array:
    return x @ layer[0] + layer[1]


def norm(layer: Any, x: Array) -> Array:
    return jax.nn.standardize(x, epsilon=1e-5) * layer[0] + layer[1]


def gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=False)


def perceptron(layers: Any, x: Array, activation: Callable[[Array], Array]) -> Array:
    for layer in layers[:-1]:
        x = activation(linear(layer, x))
    return linear(layers[-1], x)


def regression(load: w.Workload, weights: Any, loss: Loss) -> Problem:
    inputs, targets = (normal(w.BATCHES, load.batch, load.widths[end]) for end in (0, -1))
    return weights, loss, inputs, targets


def mlp(load: w.Workload) -> Problem:
    activation = gelu if load.kind == "gelu" else jax.nn.relu

    def loss(layers: Any, x: Array, y: Array, _: Array) -> Array:
        return jnp.mean((perceptron(layers, x, activation) - y) ** 2)

    return regression(load, [new_linear(a, b) for a, b in pairwise(load.widths)], loss)


def pinn(load: w.Workload) -> Problem:
    def loss(layers: Any, points: Array, forcing: Array, _: Array) -> Array:
        def u(at: Array) -> Array:
            return perceptron(layers, at, jnp.tanh)

        slope = jax.grad(lambda at: u(at).sum())
        u_x, u_t = jnp.split(slope(points), 2, axis=1)
        u_xx = jax.grad(lambda at: slope(at)[:, 0].sum())(points)[:, :1]
        return jnp.mean((u_t + u(points) * u_x - w.VISCOSITY * u_xx - forcing) ** 2)

    return regression(load, [new_linear(a, b) for a, b in pairwise(load.widths)], loss)


def resmlp(load: w.Workload) -> Problem:
    inputs, width, depth, outputs = load.widths

    def loss(weights: Any, x: Array, y: Array, key: Array) -> Array:
        first, blocks, last_norm, last = weights
        x = linear(first, x)
        for (scale, up, down), own_key in zip(blocks, jax.random.split(key, depth), strict=True):
            wide = gelu(linear(up, norm(scale, x)))
            kept = jax.random.bernoulli(own_key, 1 - w.DROPOUT, wide.shape)
            x += linear(down, jnp.where(kept, wide / (1 - w.DROPOUT), 0))
        return jnp.mean((linear(last, norm(last_norm, x)) - y) ** 2)

    blocks = [
        (new_norm(width), new_linear(width, 2 * width), new_linear(2 * width, width))
        for _ in range(depth)
    ]
    weights = (new_linear(inputs, width), blocks, new_norm(width), new_linear(width, outputs))
    return regression(load, weights, loss)


def gpt(load: w.Workload) -> Problem:
    vocabulary, width, depth, heads, tokens = load.widths

    def loss(weights: Any, ids: Array, labels: Array, _: Array) -> Array:
        table, positions, blocks, last_norm, last = weights
        x = table[ids] + positions
        for (first, second), (qkv, out, up, down) in blocks:
            parts = linear(qkv, norm(first, x)).reshape(*ids.shape, 3, heads, -1)
            mixed = jax.nn.dot_product_attention(*jnp.unstack(parts, axis=2), is_causal=True)
            x += linear(out, mixed.reshape(x.shape))
            x += linear(down, gelu(linear(up, norm(second, x))))
        logits = linear(last, norm(last_norm, x))
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    shapes = ((1, 3), (1, 1), (1, 4), (4, 1))
    blocks = [
        ((new_norm(width), new_norm(width)), [new_linear(a * width, b * width) for a, b in shapes])
        for _ in range(depth)
    ]
    embeddings = (normal(vocabulary, width), 0.02 * normal(tokens, width))
    weights = (*embeddings, blocks, new_norm(width), new_linear(width, vocabulary))
    shape = (2, w.BATCHES, load.batch, tokens)
    ids, labels = jax.random.randint(jax.random.key(next(_seeds)), shape, 0, vocabulary)
    return weights, loss, ids, labels


KINDS = {"mlp": mlp, "gelu": mlp, "resmlp": resmlp, "pinn": pinn, "gpt": gpt}
