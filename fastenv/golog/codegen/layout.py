"""Where each fluent lies in a state: bit fields in 32-bit words, then two flags, then the program's positions."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.domain import Domain, Fluent
from fastenv.golog.ir.simplify import changing_fluents

WORD = 32
ENDED, AT_GOAL = 1, 2  # the flags
_MOST_PACKED = 12  # fluents behind one index; more are widened, so that a position is a product and a read one load
_WIDENED = dict.fromkeys((3, 4), 4) | dict.fromkeys(range(5, 9), 8) | dict.fromkeys(range(9, 17), 16)


@dataclasses.dataclass(frozen=True)
class Layout:
    fluents: Sequence[Fluent]
    positions: Mapping[int, int]  # of the first bit of each stored fluent; the others never change
    widened: Mapping[int, int]  # the bits that some have to themselves, at a multiple of that number
    changing: frozenset[int]
    flags: int
    first_program_word: int
    program_positions: int

    @classmethod
    def of(cls, domain: Domain) -> "Layout":
        # A fluent that never changes is stored too, if it is read or written through the same index as one that does.
        reads = {node.data for node in domain.nodes() if node.op == "read"}
        read, wide = set().union(*reads), set().union(*(each for each in reads if len(each) > _MOST_PACKED))
        changing = changing_fluents(domain)
        written = (write.fluents for phase in domain.phases for write in phase.writes)
        stored = read.union(*(fluents for fluents in written if not changing.isdisjoint(fluents)))
        return cls.storing(domain.fluents, stored, changing, domain.program.positions if domain.program else 0, wide)

    @classmethod
    def storing(
        cls,
        fluents: Sequence[Fluent],
        stored: set[int],
        changing: set[int],
        program_positions: int = 0,
        wide: Collection[int] = (),
    ) -> "Layout":
        widths = {fluent: bits_for(fluents[fluent]) for fluent in sorted(stored)}
        widened = {fluent: _WIDENED[widths[fluent]] for fluent in wide if widths[fluent] in _WIDENED}
        positions, end = {}, 0
        for fluent, width in [*sorted((widths | widened).items(), key=lambda item: -item[1]), (-1, 2)]:
            end += -end % widened.get(fluent, 1)
            if end % WORD + width > WORD:
                end += -end % WORD
            positions[fluent], end = end, end + width
        flags = positions.pop(-1)
        return cls(fluents, positions, widened, frozenset(changing), flags, -(-end // WORD), program_positions)

    @property
    def words(self) -> int:
        return self.first_program_word + -(-self.program_positions // WORD)

    def mask(self, fluent: int) -> int:
        return (1 << bits_for(self.fluents[fluent])) - 1

    def field(self, fluents: Sequence[int], index: ir.Node) -> tuple[ir.Node, ir.Node]:
        """The position and the mask of `fluents[index]`."""
        positions = [self.positions[fluent] for fluent in fluents]
        return ir.lookup(positions, index), ir.lookup(list(map(self.mask, fluents)), index)

    def whole_width(self, fluents: Sequence[int]) -> int | None:
        """8 or 16, if each of the fluents has that many bits to itself."""
        widths = set(map(self.widened.get, fluents))
        return widths.pop() if widths in ({8}, {16}) else None

    def pack(self, codes: Sequence[int]) -> NDArray[np.uint32]:
        """A state with these codes, no flags, and its program at the start."""
        words = [0] * self.words
        for fluent, position in self.positions.items():
            words[position // WORD] |= codes[fluent] << position % WORD
        if self.program_positions:
            words[self.first_program_word] = 1
        return np.array(words, np.uint32)

    def unpack(self, state: NDArray[np.uint32]) -> list[int]:
        words, codes = state.tolist(), [fluent.initial for fluent in self.fluents]
        for fluent, position in self.positions.items():
            codes[fluent] = words[position // WORD] >> position % WORD & self.mask(fluent)
        return codes

    def from_unwidened(self, states: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """(n, words) states, from the rows that they have if no field is widened."""
        old = self.storing(self.fluents, set(self.positions), set(self.changing), self.program_positions)
        if states.shape[1:] != (old.words,):
            raise ValueError(f"its states have shape {states.shape}, not (n, {old.words})")
        moves = [(old.positions[fluent], position, self.mask(fluent)) for fluent, position in self.positions.items()]
        rows = np.zeros((len(states), self.words), np.uint32)
        for source, target, mask in (*moves, (old.flags, self.flags, ENDED | AT_GOAL)):
            rows[:, target // WORD] |= (states[:, source // WORD] >> source % WORD & mask) << target % WORD
        rows[:, self.first_program_word :] = states[:, old.first_program_word :]
        return rows

    def static_bits(self) -> NDArray[np.int64]:
        """(words,): the value of the bits that never vary."""
        bits = np.zeros(self.words, np.int64)
        for fluent, position in self.positions.items():
            if fluent not in self.changing:
                bits[position // WORD] |= self.fluents[fluent].initial << position % WORD
        return bits

    def range_checks(self) -> NDArray[np.int64]:
        """(words, 7): the bits that vary, then mask, addend and carries for alternate fields.

        Adding to a field what it lacks of a power of two carries out of it only if its code is too large.
        """
        checks, parity = np.zeros((self.words, 7), np.int64), 0
        for fluent, position in self.positions.items():
            word, shift = divmod(position, WORD)
            mask, parity = self.mask(fluent), 3 - parity
            if fluent not in self.changing:
                continue
            checks[word, 0] |= mask << shift
            parts = mask, mask + 1 - len(self.fluents[fluent].values), mask + 1
            checks[word, 1 + parity : 4 + parity] |= [part << shift for part in parts]
        checks[self.flags // WORD, 0] |= (ENDED | AT_GOAL) << self.flags % WORD
        for position in range(self.program_positions):
            checks[self.first_program_word + position // WORD, 0] |= 1 << position % WORD
        return checks


def bits_for(fluent: Fluent) -> int:
    return max(1, (len(fluent.values) - 1).bit_length())
