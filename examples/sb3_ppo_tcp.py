"""PPO learns to open and close a TCP connection."""

import gymnasium as gym
from stable_baselines3 import PPO

import fastenv


def train(seed=0):
    envs = fastenv.adapters.sb3.VecEnv(gym.make_vec("fastenv/Tcp-v0", num_envs=256))
    ppo = PPO("MlpPolicy", envs, n_steps=16, batch_size=512, n_epochs=4, learning_rate=3e-3, gamma=0.9, seed=seed)
    return ppo.learn(100_000)


def returns(ppo):
    """The mean returns of its greedy policy, and of the optimal one."""
    model = fastenv.tcp.model("client")
    learned, _ = ppo.predict(list(range(model.observation_space.n)), deterministic=True)
    optimal = fastenv.tabular.solve(model, gamma=0.9).policy
    return [fastenv.rollout(model, policy, episodes=100_000, seed=0).mean_return for policy in (learned, optimal)]


if __name__ == "__main__":
    print("PPO returns {:.1f}, and the optimal policy {:.1f}".format(*returns(train())))
