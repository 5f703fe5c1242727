"""A policy gradient in PyTorch, whose input tensor is the environments' own buffer."""

import numpy as np
import torch

import fastenv

ENVS, HORIZON, GAMMA = 512, 32, 0.95


def train(updates=40, seed=0):
    """Returns the mean steps between falls, for each update."""
    torch.manual_seed(seed)
    envs = fastenv.VectorEnv(fastenv.games.cartpole(), ENVS, autoreset_mode="SameStep", copy=False)
    # With copy=False each step overwrites the same array, so one tensor shows every observation from now on.
    observations = torch.from_numpy(envs.reset(seed=seed)[0])
    weights = torch.zeros(4)
    lengths = []
    for _ in range(updates):
        scores, alive = torch.empty(HORIZON, ENVS, 4), torch.empty(HORIZON, ENVS)
        for step in range(HORIZON):
            chances = torch.sigmoid(observations @ weights)
            actions = torch.bernoulli(chances)
            # The gradient of the log probability, taken before the step overwrites what it depends on.
            scores[step] = (actions - chances)[:, None] * observations
            latest, _, fallen, _, _ = envs.step(actions.long().numpy())
            assert np.shares_memory(latest, observations.numpy())
            alive[step] = torch.from_numpy(~fallen)
        returns, ahead = torch.empty(HORIZON, ENVS), torch.zeros(ENVS)
        for step in reversed(range(HORIZON)):
            returns[step] = ahead = alive[step] * (1 + GAMMA * ahead)
        gradient = (scores * (returns - returns.mean(1, keepdim=True))[..., None]).mean((0, 1))
        weights += 0.5 * torch.nn.functional.normalize(gradient, dim=0)
        lengths.append(float(alive.numel() / (1 - alive).sum().clamp(min=1)))
    return lengths


if __name__ == "__main__":
    lengths = train()
    print(f"The pole fell every {lengths[0]:.0f} steps at first, and every {lengths[-1]:.0f} at the end")
