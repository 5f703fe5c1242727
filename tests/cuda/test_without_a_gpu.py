import sys

import pytest

import fastenv
from tests.processes import output_of

_CALLS = """
    import sys, gymnasium, fastenv
    model = fastenv.tcp.model()
    calls = [
        lambda **options: fastenv.rollout(model, **options),
        lambda **options: fastenv.tabular.train(model, episodes=1, **options),
        lambda **options: fastenv.mcts.search(model, fastenv.batch.reset(model, 1), simulations=1, **options),
        lambda **options: fastenv.VectorEnv(model, **options),
        lambda **options: gymnasium.make_vec("fastenv/Tcp-v0", **options),
    ]
"""


def test_each_runner_and_command_refuses(tmp_path):
    script = f"""{_CALLS}
    from typer.testing import CliRunner
    from fastenv import cuda
    from fastenv.cli.app import app
    for call in calls:
        try:
            call(device="cuda")
        except cuda.NoDeviceError as error:
            print(error)
    for command in (["train", "tcp"], ["eval", "latest"]):
        print(CliRunner().invoke(app, [*command, "--device", "cuda", "--output", {str(tmp_path)!r}]).exception)
    """
    messages = output_of(script, CUDA_VISIBLE_DEVICES="").splitlines()
    assert len(messages) == 7
    assert all("the device cuda cannot be used" in each and "nvidia-smi" in each for each in messages)
    assert not list(tmp_path.iterdir())


def test_the_cpu_does_not_import_numba_cuda():
    script = f"""{_CALLS}
    for call in calls:
        call()
    print([name for name in sys.modules if name.startswith(("numba.cuda", "numba_cuda", "cuda."))])
    """
    assert output_of(script) == "[]"


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[cuda\]"'):
        fastenv.rollout(fastenv.tcp.model(), device="cuda")


@pytest.mark.parametrize("device", ["gpu", "cuda:1", None, 0])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(ValueError, match="device must be 'cpu' or 'cuda'"):
        fastenv.rollout(fastenv.tcp.model(), device=device)


def test_arrays_of_another_library_need_the_gpu():
    with pytest.raises(ValueError, match="is for the device cuda"):
        fastenv.VectorEnv(fastenv.tcp.model(), arrays="torch")
