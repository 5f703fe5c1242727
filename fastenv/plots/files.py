"""Saving figures, and the two that go with a training job."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastenv.plots.curves import learning_curves
from fastenv.plots.policy import policy_diagram
from fastenv.runs import Outcome, best_of
from fastenv.runs.writing import replacing, require_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS: dict[str, dict[str, Any]] = {".png": {"pil_kwargs": {"compress_level": 2}}, ".svg": {}, ".pdf": {}}


def require_savable(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"cannot draw to {path}: the name must end in {' or '.join(_FORMATS)}")
    require_writable(path)


def save(figure: "Figure", path: str | Path) -> Path:
    """Atomically, in the format that the name ends in."""
    path = Path(path)
    require_savable(path)
    with replacing(path, binary=True) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), **_FORMATS[path.suffix.lower()])
    return path


def draw_training(outcomes: Sequence[Outcome]) -> list[Path]:
    """The curves of all the runs and, for a machine, the best agent's policy on its diagram."""
    named = outcomes[0].request.named
    curves = learning_curves([outcome.curve for outcome in outcomes], f"Learning {named.name}")
    paths = [save(curves, outcomes[0].files.plot("curves"))]
    best = best_of(outcomes)
    if named.machine is None or best is None or best.best_policy is None:
        return paths
    if not named.machine.diagram.drawable:
        warnings.warn(f"{named.name} is too large for a state diagram", stacklevel=2)
        return paths
    title = f"{named.name}: the policy of {best.request.settings.algorithm}'s agent {best.best_agent}"
    return [*paths, save(policy_diagram(best.best_policy, title), best.files.plot("policy"))]
