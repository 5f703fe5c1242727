import itertools
import signal
import threading
import time

import pytest

from fastenv.backend.threads import budgets, crew, deferred_interrupt, run_tasks, shares
from tests.processes import finish, output_of, start


def test_every_piece_of_every_task_is_reported():
    amounts = []
    assert run_tasks((iter(range(n)) for n in range(30)), 4, amounts.append)
    assert sorted(amounts) == sorted(itertools.chain(*map(range, range(30))))


def test_an_exception_on_any_thread_stops_them_all():
    def task():
        while threading.current_thread() is threading.main_thread():
            yield 0
        raise ZeroDivisionError

    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        run_tasks([task(), task()], 2, lambda _: None)
    assert threading.active_count() == before


def test_abandoned_tasks():
    assert not run_tasks([itertools.repeat(1)] * 3, 2, lambda _: None, lambda: True)


def test_budgets_follow_the_time_taken(monkeypatch):
    now, seen = 0.0, []
    monkeypatch.setattr(time, "perf_counter", lambda: now)
    for budget, cost in zip(budgets(1, seconds=1), [1 / 1024] * 4 + [4, 4, 4], strict=False):
        now += budget * cost
        seen.append(budget)
    assert seen == [1, 16, 256, 1024, 1024, 1, 1]


def test_budgets_of_a_kernel_that_returns_early_stop_growing():
    assert list(itertools.islice(budgets(9, seconds=1e9, most=200), 4)) == [9, 144, 200, 200]
    assert max(itertools.islice(budgets(1, seconds=1e9), 99)) < 2**62


def test_shares_are_even_and_leave_nothing_out():
    assert shares(7, 3, first=10) == [range(10, 12), range(12, 14), range(14, 17)]
    assert list(map(len, shares(2, 3))) == [0, 1, 1]


def test_a_crew_keeps_each_member_on_a_thread_of_its_own():
    members, before = [[], [], []], threading.active_count()
    with crew(members) as on_each:
        for number in range(2):
            on_each(lambda member, number: member.append((number, threading.get_ident())), number)
            assert [member[-1][0] for member in members] == [number] * 3
    assert len({thread for member in members for _, thread in member}) == 3
    assert threading.active_count() == before


def test_threads_start_after_the_main_one_has_ended():
    script = """
        import threading
        from fastenv.backend.threads import run_tasks

        def late():
            threading.main_thread().join()
            print(run_tasks([iter([1])] * 2, 2, lambda _: None))

        threading.Thread(target=late).start()
    """
    assert output_of(script) == "True"


def test_a_deferred_interrupt_is_noted_and_the_handler_restored():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with deferred_interrupt() as interrupt:
            signal.raise_signal(signal.SIGINT)
        assert interrupt.waited() and not interrupt.waited(60)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


def interrupted(warm_up, call, afterwards="pass"):
    """Send SIGINT into a call that would take hours, and check that it ends within a second."""
    script = f"""
        import signal, time, numpy as np, fastenv
        from fastenv.tabular import solve, train
        from tests.games import walker
        from tests.mdps import Mdp, Outcome
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
        client = fastenv.tcp.model()
        cycle = Mdp(1, [Outcome(1, 0)], [{{0: [Outcome(1, (row + 1) % 9, 1)]}} for row in range(9)]).model()
        for size in ({warm_up}, None):
            try:
                size or print("ready", flush=True)
                {call}
            except KeyboardInterrupt as interrupt:
                print(time.monotonic())
                {afterwards}
    """
    process = start(script)
    try:
        assert process.stdout.readline() == b"ready\n"
        time.sleep(0.5)
        sent = time.monotonic()
        process.send_signal(signal.SIGINT)
    finally:
        output = finish(process)
    assert 0 < float(output) - sent < 1


@pytest.mark.parametrize(
    "call",
    [
        "fastenv.rollout(client, episodes=size or 10**13, per_episode=False, threads=2)",
        # A short limit would warm up the kernel with narrow sums.
        "fastenv.rollout(cycle, episodes=size or 300, max_episode_steps=2**24 + 1 if size else -1)",
        "fastenv.rollout(walker, episodes=size or 10**13, per_episode=False)",
        "solve(cycle, 0.5 if size else 1 - 1e-13)",
        "solve(cycle, 1, horizon=size or 10**9)",
    ],
)
def test_ctrl_c_ends_a_long_call(call):
    interrupted(1, call)


@pytest.mark.parametrize(
    ("call", "afterwards"),
    [
        ("train(cycle, agents=3, episodes=2, max_episode_steps=size or -1)", "assert interrupt.run.episodes == 0"),
        (
            "train(client, envs=300, episodes=size or 10**9, record_every=100)",
            "assert interrupt.run.q.any() and interrupt.run.episodes == 100 * interrupt.run.returns.size > 0",
        ),
    ],
)
def test_ctrl_c_ends_training_that_cannot_stop_between_episodes(call, afterwards):
    interrupted(1, call, afterwards)


def test_interrupted_training_is_a_shorter_run():
    afterwards = (
        "run = interrupt.run; shorter = train(client, **vars(run.settings) | {'episodes': run.episodes}, watch=5); "
        "np.testing.assert_equal(*((each.q, each.returns, each.lengths, each.steps) for each in (run, shorter))); "
        "np.testing.assert_equal(vars(run.log), vars(shorter.log))"
    )
    call = "train(client, 'q_lambda', agents=999, episodes=size or 10**6, record_every=97, alpha_decay=0.99, watch=5)"
    interrupted(1, call, afterwards)
