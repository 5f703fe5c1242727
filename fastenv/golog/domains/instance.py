"""A bundled file of rules, completed with the domains of one instance."""

import importlib.resources
from collections.abc import Iterable, Mapping


def instance_text(package: str, file: str, domains: Mapping[str, range | Iterable[str]]) -> str:
    """The symbols become code, so they are never a user's. They share line 1, which keeps the line numbers."""
    rules = importlib.resources.files(package).joinpath(file).read_text(encoding="utf-8")
    declarations = (
        f"{'number' if isinstance(values, range) else 'symbol'} domain {name} = {{{', '.join(map(str, values))}}}"
        for name, values in domains.items()
    )
    return " ".join([*declarations, rules])
