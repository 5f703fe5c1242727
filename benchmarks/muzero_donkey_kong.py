"""Trains on DonkeyKong for so many seconds. Prints the gigabytes, the networks' share, the score and random play's."""

import resource
import sys

import gymnasium
import psutil

from fastenv.muzero import MuZeroGame, arena, train

GAMES = 30


class DonkeyKong(MuZeroGame):
    """In mu_alpha_zero's manner, except that the rewards of skipped frames count, so that a return is the score."""

    def __init__(self):
        self.console = gymnasium.make("ALE/DonkeyKong-v5", obs_type="rgb")

    def reset(self):
        return self.console.reset()[0]

    def get_next_state(self, action, player):
        return self.console.step(action)[:3]

    def get_num_actions(self):
        return self.console.action_space.n


def main(seconds):
    in_workers = []

    def weigh_workers(agent, metrics):
        in_workers.append(sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))

    agent = train(DonkeyKong, seconds=seconds, seed=0, callbacks=weigh_workers, progress=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    matches = [arena(player, DonkeyKong, episodes=GAMES, seed=1) for player in (agent, "random")]
    for name, match in zip(("MuZero", "random play"), matches, strict=True):
        print(name, match.mean_return, file=sys.stderr)
    print((peak + max(in_workers)) / 1e9, agent.metrics[-1].network_share, *(match.returns.mean() for match in matches))


if __name__ == "__main__":
    main(float(sys.argv[1]))
