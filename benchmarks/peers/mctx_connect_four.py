"""Simulations per second of mctx on pgx's Connect Four, from the empty board, with equal priors.

A leaf is valued by a random rollout, as in fastenv's UCT, or with `--no-rollouts` not at all. The rules are pgx's
bare `Game`, which skips the observations and bookkeeping of its `Env`. The faster of mctx's two searches counts.
"""

import argparse
import json
import time

import jax
import jax.numpy as jnp
import mctx
from pgx._src.games.connect_four import Game

GAME, COLUMNS = Game(), 7


def rollout(state, key):
    """The result of random legal moves, for whoever moves in `state`."""

    def move(carry):
        state, key = carry
        key, own = jax.random.split(key)
        column = jnp.argmax(jnp.where(GAME.legal_action_mask(state), jax.random.uniform(own, (COLUMNS,)), -1))
        return GAME.step(state, column), key

    end, _ = jax.lax.while_loop(lambda carry: ~GAME.is_terminal(carry[0]), move, (state, key))
    return GAME.rewards(end)[state.color]


def build(policy, simulations, rollouts):
    def evaluate(state, key):
        value = rollout(state, key) if rollouts else jnp.float32(0)
        return jnp.where(GAME.legal_action_mask(state), 0.0, -1e9), jnp.where(GAME.is_terminal(state), 0.0, value)

    def expand(state, column, key):
        over = GAME.is_terminal(state)
        after = jax.tree.map(lambda old, new: jnp.where(over, old, new), state, GAME.step(state, column))
        reward = jnp.where(over, 0.0, GAME.rewards(after)[state.color])
        discount = jnp.where(GAME.is_terminal(after), 0.0, -1.0)
        logits, value = evaluate(after, key)
        return mctx.RecurrentFnOutput(reward=reward, discount=discount, prior_logits=logits, value=value), after

    def recurrent(_params, key, columns, states):
        return jax.vmap(expand)(states, columns, jax.random.split(key, len(columns)))

    def search(key, states):
        logits, value = jax.vmap(evaluate)(states, jax.random.split(key, len(states.color)))
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=states)
        return policy((), key, root, recurrent, simulations, invalid_actions=logits < 0).action_weights

    return jax.jit(search)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roots", type=int, default=2**14)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--no-rollouts", action="store_true")
    parser.add_argument("--platform", default="cuda")
    args = parser.parse_args()
    jax.config.update("jax_platforms", args.platform)
    states, times = jax.vmap(lambda _: GAME.init())(jnp.arange(args.roots)), []
    for policy in (mctx.muzero_policy, mctx.gumbel_muzero_policy):
        search = build(policy, args.simulations, not args.no_rollouts).lower(jax.random.key(0), states).compile()
        for _ in range(3):
            started = time.perf_counter()
            jax.device_get(search(jax.random.key(0), states))
            times.append(time.perf_counter() - started)
    print(json.dumps({"device": jax.devices()[0].device_kind, "rate": args.roots * args.simulations / min(times)}))


if __name__ == "__main__":
    main()
