"""PPO learns to add, from ns-3 simulations that each show it two numbers and pay 1 for their sum."""

import contextlib

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

import fastenv

ROUNDS = 500


def train(seed=0):
    """The shares of right answers before and after."""
    simulations = fastenv.ns3.VectorEnv(fastenv.ns3.build("a-plus-b"), num_envs=4, settings={"rounds": ROUNDS})
    with contextlib.closing(VecMonitor(fastenv.adapters.sb3.VecEnv(simulations))) as envs:
        # A sum is linear, and no answer affects the next question. At first it must guess widely.
        policy = {"net_arch": [], "log_std_init": 2.0}
        options = {"gamma": 0, "n_steps": 128, "batch_size": 256, "learning_rate": 0.02, "policy_kwargs": policy}
        ppo = PPO("MlpPolicy", envs, seed=seed, **options)
        before, _ = evaluate_policy(ppo, envs, n_eval_episodes=4)
        after, _ = evaluate_policy(ppo.learn(20_000), envs, n_eval_episodes=4)
    return before / ROUNDS, after / ROUNDS


if __name__ == "__main__":
    print("Right answers: {:.0%} before training, and {:.0%} after".format(*train()))
