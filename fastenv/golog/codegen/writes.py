"""A phase's writes as statements. All that they need is computed from the state as it was before them."""

import collections
from collections.abc import Callable, Sequence

from fastenv.golog.codegen.bitsets import Bitsets
from fastenv.golog.codegen.joining import joined
from fastenv.golog.codegen.layout import WORD, Layout
from fastenv.golog.codegen.writer import Writer
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.domain import Phase, Write
from fastenv.golog.ir.expressions import FALSE, TRUE, Node


def write_all(out: Writer, writes: Sequence[Write], fault_number: Callable[[str], int]) -> None:
    # A write to fluents that are not stored can only write what is there already.
    writes = [write for write in writes if all(fluent in out.layout.positions for fluent in write.fluents)]
    looped = {fluent for write in writes if write.over for fluent in write.fluents}
    statements = _in_place(out, [write for write in writes if looped.isdisjoint(write.fluents)])
    if looped:
        _through_a_copy(out, [write for write in writes if not looped.isdisjoint(write.fluents)], fault_number)
    for statement in statements:
        out.line(statement)


def _in_place(out: Writer, writes: Sequence[Write]) -> list[str]:
    """Computes the operands, and returns the statements that store them."""
    statements: list[str] = []
    pending: dict[int, Node] = {}  # the codes of known fluents, which are stored word by word
    touched: set[int] = set()  # by the statements so far
    for write in writes:
        if write.position.is_constant and (write.condition is TRUE or touched.isdisjoint(write.fluents)):
            fluent = write.fluents[write.position.data]
            size = len(out.layout.fluents[fluent].values)
            old = pending.get(fluent) or ir.read((fluent,), FALSE, size)
            pending[fluent] = ir.select(write.condition, ir.clamp(write.code, size), old)
            continue
        touched.update(pending, write.fluents)
        statements += [*_by_word(out, pending), f"set_field(state, {_operands(out, write)})"]
        pending.clear()
    return statements + _by_word(out, pending)


def _by_word(out: Writer, codes: dict[int, Node]) -> list[str]:
    words: dict[int, collections.Counter[Node]] = collections.defaultdict(collections.Counter)
    masks: collections.Counter[int] = collections.Counter()
    for fluent, code in codes.items():
        word, shift = divmod(out.layout.positions[fluent], WORD)
        words[word][code] += 1 << shift
        masks[word] |= out.layout.mask(fluent) << shift
    statements = []
    for word, places in words.items():
        parts = " | ".join(out.number(ir.multiply(code, ir.constant(ones))) for code, ones in places.items())
        statements.append(f"set_field(state, {word * WORD}, {masks[word]:#x}, {parts})")
    return statements


def _operands(out: Writer, write: Write) -> str:
    """A write whose condition fails has an empty mask, which takes no branch."""
    position, mask = out.layout.field(write.fluents, write.position)
    guarded = (ir.select(write.condition, operand, FALSE) for operand in (mask, write.code))
    return ", ".join(map(out.number, (position, *guarded)))


def _through_a_copy(out: Writer, writes: Sequence[Write], fault_number: Callable[[str], int]) -> None:
    """A loop goes on reading the old state while it writes. Its clashes are found as they happen."""
    out.line(f"after, written = scratch({out.layout.words}), scratch({out.layout.words})")
    out.line("copy_row(state, after)")
    loops: dict[tuple[tuple[Node, ...], Node], list[Write]] = collections.defaultdict(list)
    for write in writes:
        if write.over:
            loops[write.over, write.condition].append(write)
        else:
            out.line(f"set_once(after, written, {_operands(out, write)})")
    for together in loops.values():
        _in_a_loop(out, _in_one_loop(out.layout, together), fault_number)
    out.line("copy_row(after, state)")


def _in_a_loop(out: Writer, writes: Sequence[Write], fault_number: Callable[[str], int]) -> None:
    """Writes with the same variables and condition. Those to bits that lie side by side go a word at a time."""
    over, condition = writes[0].over, writes[0].condition

    def store(write: Write, function: str, operands: str) -> None:
        with out.block(f"if not {function}(after, written, {operands}):"):
            out.line(f"return {fault_number(write.clash)}")

    def singly() -> None:
        for write in writes:
            store(write, "set_once", _operands(out, write._replace(condition=TRUE)))

    def words(chunk: Node, chosen: str) -> None:
        for write in writes:
            first, codes = map(out.number, _as_words(out.layout, write, chunk) or ())
            with out.block(f"if {chosen}:"):
                store(write, "set_bits_once", f"{first}, {chosen}, {codes}")

    out.each_combination(over, condition, singly, words if _go_as_words(out.layout, writes) else None)


def _in_one_loop(layout: Layout, writes: Sequence[Write]) -> Sequence[Write]:
    """The same writes with one variable, if that lets them go as whole words."""
    one = joined(layout, writes[0].over, Phase(writes[0].condition, tuple(writes)).roots)
    flat = [write.rewritten(one.rewrite)._replace(over=(one.variable,)) for write in writes] if one else []
    return flat if flat and _go_as_words(layout, flat) else writes


def _go_as_words(layout: Layout, writes: Sequence[Write]) -> bool:
    return all(_as_words(layout, write, FALSE) for write in writes)


def _as_words(layout: Layout, write: Write, chunk: Node) -> tuple[Node, Node] | None:
    """The position of the chunk's first bit, and its codes."""
    bitsets = Bitsets(layout, write.over[-1], chunk)
    first = bitsets.side_by_side(write.fluents, write.position)
    codes = bitsets.of(write.code) if first and write.code.is_condition else None
    return (first, codes) if first and codes else None
