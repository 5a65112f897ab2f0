"""Times one JAX training step in float32: compiled whole (jit), or many steps a call (scan)."""

import os
from typing import Any

import workloads as w

args = w.parse_arguments(["jit", "scan"])
# XLA sizes its thread pool from the affinity mask, so this comes before the import.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
os.environ["JAX_PLATFORMS"] = args.device

import jax  # noqa: E402
import optax  # noqa: E402
from jax_models import KINDS  # noqa: E402

if args.workload.kind not in KINDS or args.precision != "float32":
    raise SystemExit(f"jax_step.py times only {', '.join(KINDS)}, in float32")
jax.config.update("jax_default_matmul_precision", "highest")

weights, loss, inputs, targets = KINDS[args.workload.kind](args.workload)
batches = list(zip(inputs, targets, strict=True))
adam = optax.adam(w.LEARNING_RATE)
state = (weights, adam.init(weights))


def step(carry: Any, batch: Any) -> tuple[Any, jax.Array]:
    layers, moments = carry
    key = jax.random.fold_in(jax.random.key(0), moments[0].count)
    value, gradients = jax.value_and_grad(loss)(layers, *batch, key)
    updates, moments = adam.update(gradients, moments)
    return (optax.apply_updates(layers, updates), moments), value


one_step = jax.jit(step, donate_argnums=0)
all_steps = jax.jit(lambda carry, data: jax.lax.scan(step, carry, data), donate_argnums=0)


def run_round() -> int:
    global state
    if args.mode == "scan":
        state, _ = all_steps(state, (inputs, targets))
    else:
        for batch in batches:
            state, _ = one_step(state, batch)
    jax.block_until_ready(state)
    return w.BATCHES


w.report("jax", jax.__version__, args, w.median_step_seconds(run_round, args.seconds))
