"""The baseline of jax_tcp.py on a GPU, in whichever of several forms is fastest on the card at hand.

All lanes go in one block. Unrolling lets XLA fuse many steps into one kernel, with the state in registers.
The barriers that the CPU needs may stand in the way of that, so each form is tried with them and without.
"""

import argparse
import functools
import itertools
import json
import time

import jax
import jax.numpy as jnp
import jax_tcp

# Past four steps of a learner, XLA's compile time soars, at least on the CPU.
UNROLLS = {"rollout": (4, 16, jax_tcp.CHUNK), **dict.fromkeys(jax_tcp.LEARNERS, (1, 2, 4))}


def rate(task, lanes, steps, unroll, barriers, finish):
    """Steps per second in the best of three repeats. `finish` waits for the results."""
    jax_tcp.barrier = jax.lax.optimization_barrier if barriers else lambda value: value
    run = jax_tcp.rollout if task == "rollout" else functools.partial(jax_tcp.learn, task)
    numbers = jnp.arange(lanes, dtype=jnp.uint32)
    program, times = jax.jit(lambda env: run(env, steps, unroll)).lower(numbers).compile(), []
    for _ in range(3):
        started = time.perf_counter()
        finish(program(numbers))
        times.append(time.perf_counter() - started)
    return lanes * steps / min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=UNROLLS)
    parser.add_argument("--lanes", type=int, default=2**20)
    parser.add_argument("--steps", type=int, default=2**15, help=f"a multiple of {jax_tcp.CHUNK}")
    parser.add_argument("--platform", default="cuda")
    args = parser.parse_args()
    jax.config.update("jax_platforms", args.platform)
    forms = itertools.product(UNROLLS[args.task], (True, False))
    best = max(forms, key=lambda form: rate(args.task, args.lanes, min(args.steps, 256), *form, jax.block_until_ready))
    found = rate(args.task, args.lanes, args.steps, *best, jax.device_get)  # to the host, as fastenv's results are
    print(json.dumps({"device": jax.devices()[0].device_kind, "unroll": best[0], "barriers": best[1], "rate": found}))


if __name__ == "__main__":
    main()
