"""fastenv's environments behind other libraries' interfaces. Each adapter loads on first use."""

from typing import TYPE_CHECKING

from fastenv import lazy

if TYPE_CHECKING:
    from fastenv.adapters import sb3

__all__ = ["sb3"]

__getattr__, __dir__ = lazy.attributes(__name__, {})
