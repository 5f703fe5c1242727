"""What needs compiled kernels and a driver. Only `make test-gpu` runs this."""

import _thread
import concurrent.futures
import dataclasses
import threading
import time

import numba
import numpy as np
import pytest
from cuda.core.utils import StridedMemoryView
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numba import cuda

import fastenv
from fastenv import mcts, tabular
from fastenv.cuda import exchange, memory
from tests.cuda.cases import assert_same
from tests.cuda.models import MODELS

TCP = MODELS["tcp"]()


@numba.njit("int8(int64)")
def _wrapped(number):
    return number


def _count_up(params, state, action, chance):
    state[0] = _wrapped(state[0] + params[0])
    if state[0] == params[1]:
        raise ValueError("the count is unlucky")
    return np.floor(state[0] / 2), int(state[0] == params[2])


def _start(params, state, chance):
    pass


def _never(params, state):
    return False


def counter(step, raises=1000, faults=1000):
    fields = {
        "name": "counter",
        "state_width": 1,
        "action_names": ["up"],
        "observation_space": spaces.Box(-128, 127, (1,), np.int32),
        "params": (step, raises, faults),
        "reset": _start,
        "step": _count_up,
        "terminal": _never,
        "faults": ["too far"],
        "max_episode_steps": 5,
    }
    return fastenv.Model(**fields)


def test_a_users_model_keeps_the_types_that_its_helpers_declare():
    assert fastenv.rollout(counter(100), episodes=3, device="cuda").returns[0] == 50 - 28 + 22 - 56 - 6


def test_a_fault_and_an_exception_are_reported():
    with pytest.raises(fastenv.ModelFault, match=r"counter, episode 0, step 3, action .+: too far"):
        fastenv.rollout(counter(1, faults=3), device="cuda")
    with pytest.raises(fastenv.ModelFault, match="raised an exception on the GPU"):
        fastenv.rollout(counter(1, raises=3), device="cuda")


def test_a_fault_in_a_search_names_the_root():
    with pytest.raises(fastenv.ModelFault, match="in the search from root 1: too far"):
        mcts.search(counter(1, faults=3), [[4], [0]], simulations=2, device="cuda")


def _allocating(params, state, action, chance):
    return np.ones(3).sum(), 0


def _counting(observation, mask, chance, calls):
    calls[0] += 1
    return 0


def test_nothing_falls_back_to_the_cpu():
    with pytest.raises(ValueError, match=r"counter cannot be compiled for the GPU. Numba has no ones"):
        fastenv.rollout(dataclasses.replace(counter(1), step=_allocating), device="cuda")
    with pytest.raises(ValueError, match=r"or the policy cannot be compiled for the GPU.*readonly"):
        fastenv.rollout(counter(1), _counting, policy_args=(np.zeros(1),), device="cuda")


def test_an_allocation_too_large_for_the_card_is_a_memory_error():
    with pytest.raises(MemoryError, match="the GPU has no room"):
        memory.empty(2**45, np.uint8)


def _interrupted(call):
    call(1)
    threading.Timer(0.2, _thread.interrupt_main).start()
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt) as caught:
        call(10**6)
    assert time.monotonic() - started < 1.2
    return caught.value


def test_ctrl_c_stops_a_rollout():
    _interrupted(lambda count: fastenv.rollout(TCP, episodes=count**2, per_episode=False, device="cuda"))


def test_an_interrupted_run_holds_what_was_learned():
    run = _interrupted(lambda count: tabular.train(TCP, agents=4, episodes=count, seed=0, device="cuda")).run
    assert run.episodes < 10**6
    assert_same(run.returns, tabular.train(TCP, agents=4, episodes=run.episodes + 1, seed=0).returns[:, :-1])


class Interface:
    """An array that offers only the CUDA array interface."""

    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


def _by_dlpack(values):
    return exchange.DeviceArray(memory.upload(values), cuda.gpus.current.id)


def _by_interface(values):
    return Interface(cuda.to_device(values))


def _strided(values):
    return Interface(cuda.to_device(values.repeat(3))[::3])


@pytest.mark.parametrize(("offer", "dtype"), [(_by_dlpack, np.int64), (_by_interface, np.uint8), (_strided, np.int64)])
def test_actions_and_masks_are_taken_from_the_gpu(offer, dtype):
    envs, twin = (fastenv.VectorEnv(TCP, 300, device=device) for device in ("cuda", "cpu"))
    envs.reset(seed=0), twin.reset(seed=0)
    for actions in np.random.default_rng(0).integers(5, size=(9, 300)).astype(dtype):
        assert_same(envs.step(offer(actions)), twin.step(actions))
    assert_same(
        envs.reset(options={"reset_mask": offer(actions == 1)}), twin.reset(options={"reset_mask": actions == 1})
    )
    wrong = actions.copy()
    wrong[[200, 250]] = 5
    with pytest.raises(ValueError, match=r"actions\[200\] is 5, but an action is from 0 to 4"):
        envs.step(offer(wrong))
    with pytest.raises(ValueError, match=r"must have shape \(300,\), not \(299,\)"):
        envs.step(offer(actions[1:]))
    with pytest.raises(TypeError, match="must be integers, not float32"):
        envs.step(offer(actions.astype(np.float32)))
    with pytest.raises(TypeError, match="reset_mask must be boolean"):
        envs.reset(options={"reset_mask": offer(actions)})
    assert_same(envs.step(offer(actions)), twin.step(actions))


@pytest.mark.parametrize("action", [-1, 2**32, -(2**32)])
def test_an_action_is_checked_before_it_is_narrowed(action):
    envs = fastenv.VectorEnv(TCP, 2, device="cuda")
    envs.reset()
    with pytest.raises(ValueError, match=rf"actions\[1\] is {action},"):
        envs.step(_by_dlpack(np.array([0, action])))


def test_results_are_shared_in_place_and_last_as_long_as_a_view():
    envs = fastenv.VectorEnv(MODELS["connect-four"](), 200, device="cuda")
    envs.reset(seed=0)
    observations = envs.step(np.arange(200) % 7)[0]
    expected, interface = np.asarray(observations), observations.__cuda_array_interface__
    view = StridedMemoryView.from_dlpack(observations, -1)
    assert (view.ptr, view.shape, view.dtype) == (interface["data"][0], (200, 6, 7, 2), np.int8)
    assert view.is_device_accessible
    capsule = observations.__dlpack__(stream=1, max_version=(1, 0))
    del observations, view
    later = [envs.step(np.full(200, column))[0] for column in range(4)]
    assert_same(cuda.from_cuda_array_interface(interface, owner=capsule).copy_to_host(), expected)
    assert interface["data"] not in [array.__cuda_array_interface__["data"] for array in later]


def test_every_kind_of_result_passes_through_dlpack():
    envs = fastenv.VectorEnv(TCP, 3, device="cuda")
    envs.reset()
    for array in envs.step([0, 0, 0])[:4]:
        view = StridedMemoryView.from_dlpack(array, -1)
        assert (view.shape, view.dtype, view.device_id) == ((3,), array.dtype, array.__dlpack_device__()[1])


def test_calls_out_of_order_and_from_other_threads():
    envs = fastenv.VectorEnv(TCP, 3, max_episode_steps=1, autoreset_mode="Disabled", copy=False, device="cuda")
    with pytest.raises(ResetNeeded, match="before step"):
        envs.step([0, 0, 0])
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        first = pool.submit(envs.reset, seed=0).result()[0]
        assert_same(first, pool.submit(envs.step, [1, 1, 1]).result()[0])
    with pytest.raises(ResetNeeded, match="environment 0 has ended"):
        envs.step([0, 0, 0])
