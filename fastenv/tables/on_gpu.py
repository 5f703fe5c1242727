"""A sampler on a GPU. Every step searches it, so each block keeps a small one at the start of its shared memory."""

from fastenv.cuda import block
from fastenv.tables.sampler import Searchable

_MOST_BYTES = 2**13


def shared_bytes(sampler: Searchable) -> int:
    """What `staged` takes: 0 if the sampler is too large."""
    size = sampler.ranges.nbytes + sampler.outcomes.nbytes
    return size if size <= _MOST_BYTES else 0


def staged(sampler: Searchable, fits: int) -> Searchable:
    """Every thread of the block calls this. `fits` is a constant, so that the compiler knows which memory is read."""
    ranges, outcomes = sampler.ranges, sampler.outcomes
    if fits:
        ranges = block.shared(0, ranges.shape, ranges)
        outcomes = block.shared(ranges.size * ranges.itemsize, outcomes.shape, outcomes)
        block.copy_together(sampler.ranges, ranges)
        block.copy_together(sampler.outcomes, outcomes)
    return Searchable(sampler.pick, ranges, outcomes)
