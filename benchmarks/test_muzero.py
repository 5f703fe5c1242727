"""What MuZero and AlphaZero learn with their default settings, and how soon. Select a task with `-k`.

A seed stops once it has reached its target, which is judged at each report, outside the budget. A noisy measure is
then taken again on fresh episodes, so that a lucky report cannot pass. Run with `-s` to see each seed.
"""

import itertools
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fastenv
from benchmarks import muzero_judges as judges
from fastenv import games, golog
from fastenv.muzero import train

SEEDS, NEEDED = 5, 4
LEAST_NETWORK_SHARE = 0.8
TOWER = """
symbol domain block = {a, b, c, d}
symbol domain location = block | {table}

location fluent loc(block each) { initially: (a) = table; (b) = a; (c) = b; (d) = c; }
bool function clear(location place) = !exists(block above) loc(above) == place

action stack(block moved, location onto) {
precondition: moved != onto & loc(moved) != onto & clear(moved) & (onto == table | clear(onto))
effect: loc(moved) = onto;
}

bool function goal() = loc(b) == table & loc(c) == b & loc(d) == c & loc(a) == d
"""


@pytest.fixture
def learn(note):
    """`judge(agent)` gives a measure and whether it meets the target."""

    def run(work, source, algorithm, judge, seeds=SEEDS, stops=True, **budget):
        reached, shares = [], []
        for seed in range(seeds):
            verdicts = []

            def check(agent, metrics, verdicts=verdicts):
                verdicts.append(judge(agent))
                print(f"\n  {metrics.seconds:.0f} s: {verdicts[-1][0]}", end="", flush=True)
                return verdicts[-1][1]

            agent = train(source, algorithm, seed=seed, callbacks=[check] * stops, **budget)
            (measure, met), last = verdicts[-1] if stops else judge(agent), agent.metrics[-1]
            reached.append((min(last.seconds, budget["seconds"]), last.steps) if met else (math.inf, math.inf))
            shares.append(last.network_share)
            print(
                f"\n{work}, seed {seed}: {measure}, {'met' if met else 'missed'} after {last.seconds:.1f} s "
                f"and {last.steps:,} steps, {last.network_share:.0%} in the networks",
                end="",
                flush=True,
            )
        needed, met = min(NEEDED, seeds), sum(math.isfinite(seconds) for seconds, _ in reached)
        seconds, steps = np.sort(reached, axis=0)[needed - 1]
        work = f"{work}, in {needed} of {seeds} seeds ({met} met it)"
        note(work, seconds, target=budget["seconds"], unit="s")
        if "steps" in budget:
            note(work, steps, target=budget["steps"], unit="steps")
        note("the rest of that time, beside the networks'", 100 * (1 - min(shares)), target=20, unit="%")
        assert met >= needed
        assert min(shares) >= LEAST_NETWORK_SHARE

    return run


def never_loses(agent):
    lost = judges.lost_lines(agent, agent.model)
    return f"{lost} lost lines", lost == 0


def test_alphazero_tictactoe(learn):
    learn("AlphaZero never loses tic-tac-toe", games.tic_tac_toe(), "alphazero", never_loses, stops=False, seconds=30)


def test_muzero_tictactoe(learn):
    learn("MuZero never loses tic-tac-toe", games.tic_tac_toe(), "muzero", never_loses, seconds=300)


def test_muzero_cartpole(learn):
    seeds = itertools.count(1000)

    def balances(agent):
        for episodes in (10, 100):
            if (mean := judges.play_out(agent, agent.model, episodes, next(seeds), 500)[0].mean()) < 475:
                break
        return f"a mean return of {mean:.1f} over {episodes} episodes", mean >= 475

    learn("MuZero returns 475 on CartPole", games.cartpole(), "muzero", balances, seconds=300, steps=50_000)


def test_muzero_tcp(learn):
    def is_near_optimal(agent):
        share = judges.share_of_optimum(agent, agent.model)
        return f"{share:.1%} of the optimum", share >= 0.95

    learn("MuZero has 95% of TCP's optimum", fastenv.tcp.model("client"), "muzero", is_near_optimal, seconds=120)


def test_alphazero_blocksworld(learn, tmp_path):
    (tmp_path / "tower.gpp").write_text(TOWER)
    model = golog.load(tmp_path / "tower.gpp")
    shortest = len(golog.plan(model).actions)

    def is_shortest(agent):
        moves = judges.play_out(agent, model, 1, 0, 50)[1][0]
        return f"{moves} moves, where the least is {shortest}", moves == shortest

    learn("AlphaZero finds a shortest plan for 4 blocks", model, "alphazero", is_shortest, seconds=120)


def test_alphazero_connectfour(learn):
    seeds = itertools.count(1000, 100)

    def beats_uct(agent):
        for count in (40, 400):
            if (score := judges.score_against_uct(agent, agent.model, count, 100, 1000, next(seeds))) < 0.75:
                break
        return f"a score of {score:.1%} over {count} games", score >= 0.75

    work = "AlphaZero scores 75% at Connect Four against UCT"
    learn(work, games.connect_four(), "alphazero", beats_uct, seeds=1, seconds=1200)


def test_muzero_donkeykong(note):
    """In a process of its own, so that the memory is this run's alone."""
    program = Path(__file__).with_name("muzero_donkey_kong.py")
    printed = subprocess.run([sys.executable, program, "600"], stdout=subprocess.PIPE, text=True, check=True).stdout
    gigabytes, share, score, random_score = map(float, printed.split())
    note("MuZero's memory in 10 minutes of DonkeyKong, workers included", gigabytes, target=4, unit="GB")
    note("its score over 30 games", score, "random play", random_score, unit="points")
    note("the rest of that time, beside the networks'", 100 * (1 - share), target=20, unit="%")
    assert gigabytes <= 4
    assert share >= LEAST_NETWORK_SHARE
