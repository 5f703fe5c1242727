"""Models and learned tables for C programs."""

from fastenv.export.files import Export, library, table

__all__ = ["Export", "library", "table"]
