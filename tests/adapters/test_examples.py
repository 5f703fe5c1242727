"""The examples really learn."""

import pytest
import torch

from examples import sb3_maskable_blocksworld, sb3_ppo_ns3, sb3_ppo_tcp, torch_loop


@pytest.fixture(autouse=True)
def one_thread():
    """Other tests run beside these, and threads that wait for a busy core spin."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_ppo_learns_the_tcp_machine():
    learned, optimal = sb3_ppo_tcp.returns(sb3_ppo_tcp.train())
    assert learned > 0.95 * optimal > 100


def test_maskable_ppo_finds_a_shortest_plan():
    assert len(sb3_maskable_blocksworld.plan(sb3_maskable_blocksworld.train())) == 6


def test_ppo_learns_to_add_from_ns3():
    before, after = sb3_ppo_ns3.train()
    assert before < 0.1 and after > 0.8


def test_a_torch_loop_learns_from_the_shared_buffer():
    lengths = torch_loop.train()
    assert lengths[0] < 40 and max(lengths[-5:]) > 150
