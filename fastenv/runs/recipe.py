"""What a saved run says of how it was made."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastenv import catalog
from fastenv.catalog import NamedModel, Value

FORMAT_VERSION = 1  # of parameters files and archives
ORIGINAL_MODEL = "tcp"  # the only machine for which RL-tcp-toycase writes files


@dataclasses.dataclass(frozen=True)
class Recipe:
    source: Path
    model: str | None = None
    parameters: Mapping[str, Value] = dataclasses.field(default_factory=dict)
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # keyword arguments of `Request.of`

    def is_of(self, name: str) -> bool:
        return self.model is not None and catalog.is_same(self.model, name)

    def load_model(self, name: str | None, changes: Mapping[str, Value] | None) -> NamedModel:
        """The model that the user names, or else the saved one if it is bundled: a file never chooses code to run."""
        if name is None:
            name = catalog.own_name(self.model or ORIGINAL_MODEL)
            if name is None:
                raise ValueError(
                    f"{self.source} is a run of {self.model!r}, which is not bundled: "
                    "if you trust that code, name it as the model, as in 'fastenv eval MODEL RUN'"
                )
        return catalog.load(name, {**(self.parameters if self.is_of(name) else {}), **(changes or {})})


def require_known_format(version: int, place: object) -> None:
    if version != FORMAT_VERSION:
        raise ValueError(f"{place}: the format version is {version}, and this fastenv reads {FORMAT_VERSION}: upgrade")
