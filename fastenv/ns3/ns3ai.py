"""ns3-ai's `ns3ai_gym_env/Ns3-v0`, with its names for the arguments."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from fastenv.ns3 import building, tree
from fastenv.ns3.building import Source
from fastenv.ns3.env import Env, Result
from fastenv.ns3.settings import Settings
from fastenv.ns3.vector_env import VectorEnv

# What `fastenv ns3 run` chose. A variable reaches the agent's own worker processes too.
_CHOICE = "FASTENV_NS3_SCENARIO"


class Ns3Env(Env):
    """`shmSize` is ignored, since the memory is sized from the spaces."""

    # ns3-ai hands its agents int64 for any Box of integers, so their sums and differences never wrap.
    _widens_integers = True

    def __init__(
        self,
        targetName: Source | None = None,
        ns3Path: Source | None = None,
        ns3Settings: Settings | None = None,
        shmSize: int = 4096,
        **keywords: Any,
    ) -> None:
        super().__init__(**_translated(targetName, ns3Path, ns3Settings, keywords))

    def get_random_action(self) -> Any:
        return self.action_space.sample()

    def get_state(self) -> Result:
        """The latest result."""
        with self._episodes.lock:
            if (stepper := self._stepper) is None:
                raise self._episodes.refusal(0)
            return stepper.result()

    def get_obs(self) -> Any:
        return self.get_state()[0]

    def get_reward(self) -> float:
        return self.get_state()[1]

    def is_game_over(self) -> bool:
        return self.get_state()[2]

    def get_extra_info(self) -> str:
        return self.get_state()[4]["info"]


class Ns3VectorEnv(VectorEnv):
    _widens_integers = Ns3Env._widens_integers


def make_vector(
    num_envs: int,
    targetName: Source | None = None,
    ns3Path: Source | None = None,
    ns3Settings: Settings | None = None,
    shmSize: int = 4096,
    **keywords: Any,
) -> VectorEnv:
    return Ns3VectorEnv(num_envs=num_envs, **_translated(targetName, ns3Path, ns3Settings, keywords))


def run_agent(program: Path, settings: Settings, agent: Path, arguments: Sequence[str]) -> NoReturn:
    """Become the agent's Python process, in which the id means this program."""
    os.environ[_CHOICE] = json.dumps([str(program), settings])
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "--", str(agent), *arguments])


def _translated(
    target: Source | None, folder: Source | None, settings: Any, keywords: dict[str, Any]
) -> dict[str, Any]:
    if keywords.pop("render_mode", None) is not None:
        # Stable-Baselines3's make_vec_env asks for frames, and tries without them after a TypeError.
        raise TypeError("an ns-3 scenario takes no render_mode")
    settings = keywords.pop("settings", settings)
    if _CHOICE in os.environ:
        program, changes = json.loads(os.environ[_CHOICE])
        is_each = isinstance(settings, list | tuple)
        changed = [{**each, **changes} for each in settings] if is_each else {**(settings or {}), **changes}
        return {"program": program, "settings": changed, **keywords}
    if target is None:
        if keywords.get("attach"):
            return {"settings": settings, **keywords}
        raise TypeError(
            "pass targetName= to name the scenario, or run this agent by `fastenv ns3 run SCENARIO AGENT.py`"
        )
    cwd = Path(folder or ".").expanduser().resolve()
    if not cwd.is_dir():
        raise NotADirectoryError(f"ns3Path is {os.fspath(cwd)!r}, which is not a folder")
    path = cwd / target
    if tree.is_tree(cwd) and not (path.is_file() and os.access(path, os.X_OK)):
        program = tree.build_target(cwd, os.fspath(target))
    else:
        found = (each for each in (path, path.with_name(f"{path.name}.cc")) if each.exists())
        program = building.program_of(next(found, target))
    return {"program": program, "settings": settings, "cwd": cwd, **keywords}
