"""MaskablePPO solves Blocksworld, and never tries an illegal move."""

import gymnasium as gym
from sb3_contrib import MaskablePPO

import fastenv


def train(seed=0):
    envs = fastenv.adapters.sb3.VecEnv(gym.make_vec("fastenv/Blocksworld-v0", num_envs=256, blocks=4))
    ppo = MaskablePPO(
        "MlpPolicy", envs, n_steps=16, batch_size=512, n_epochs=4, learning_rate=3e-3, gamma=0.9, seed=seed
    )
    return ppo.learn(60_000)


def plan(ppo):
    """Its greedy moves, or None if they do not reach the goal."""
    env = gym.make("fastenv/Blocksworld-v0", blocks=4, max_episode_steps=50)
    observation, info = env.reset(seed=0)
    moves, solved, given_up = [], False, False
    while not (solved or given_up):
        action, _ = ppo.predict(observation, action_masks=info["action_mask"], deterministic=True)
        moves.append(env.unwrapped.model.action_names[action])
        observation, _, solved, given_up, info = env.step(int(action))
    return moves if solved else None


if __name__ == "__main__":
    print(plan(train()))
