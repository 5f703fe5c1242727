"""How well an agent plays, by measures that share nothing with its training."""

import numpy as np

import fastenv
from fastenv import batch, mcts


def lost_lines(agent, game):
    """How many final positions the agent loses in, over every line of play by its opponent, as either side."""
    lost = 0
    for side in (0, 1):
        states = batch.reset(game, 1)
        while len(states):
            if own := batch.player(game, states)[0] == side:
                actions = agent.act(states)
            else:
                rows, actions = np.nonzero(batch.legal(game, states))
                states = states[rows]
            states, rewards, ended = batch.step(game, states, actions)
            lost += 0 if own else len(np.unique(states[rewards > 0], axis=0))
            states = np.unique(states[~ended], axis=0)
    return lost


def play_out(agent, model, episodes, seed, most_steps, gamma=1.0):
    """The return and the length of each episode."""
    states = batch.reset(model, episodes, seed=seed)
    returns, lengths, live = np.zeros(episodes), np.zeros(episodes, int), np.arange(episodes)
    for step in range(most_steps):
        distinct, which = np.unique(states, axis=0, return_inverse=True)
        actions = agent.act(distinct)[which.ravel()]
        states, rewards, ended = batch.step(model, states, actions, seed=seed, step=step + 1)
        returns[live] += gamma**step * rewards
        lengths[live] += 1
        states, live = states[~ended], live[~ended]
        if not len(live):
            break
    return returns, lengths


def share_of_optimum(agent, model, episodes=200_000):
    """The discounted return from the start, over the exact optimum."""
    returns, _ = play_out(agent, model, episodes, 1, model.max_episode_steps, model.hyperparameters["gamma"])
    return returns.mean() / fastenv.tabular.solve(model).start_value


def score_against_uct(agent, game, games, simulations, uct_simulations, seed):
    """A win is 1 and a draw ½. The agent starts half of the games, and UCT's chance makes them differ."""
    states, sides, points = batch.reset(game, games), np.arange(games) % 2, games / 2
    for move in range(10**6):
        own, actions = batch.player(game, states) == sides, np.zeros(len(states), int)
        if own.any():
            actions[own] = agent.act(states[own], simulations=simulations)
        if not own.all():
            actions[~own] = mcts.search(game, states[~own], simulations=uct_simulations, seed=seed + move).action
        states, rewards, ended = batch.step(game, states, actions)
        points += (np.where(own, rewards, -rewards) / 2).sum()
        states, sides = states[~ended], sides[~ended]
        if not len(states):
            break
    return points / games
