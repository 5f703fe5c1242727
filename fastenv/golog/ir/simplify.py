"""Static facts fold away: a fluent that nothing can change becomes a constant, or a table."""

from fastenv.golog import limits
from fastenv.golog.errors import within
from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir.domain import Domain
from fastenv.golog.ir.expressions import Node


def simplify(domain: Domain) -> Domain:
    """Folding can remove a write, which makes more fluents static, so this repeats until it does not."""
    changing = changing_fluents(domain)
    while True:
        domain, before = _folded(domain, changing), len(changing)
        changing = changing_fluents(domain)
        if len(changing) == before:
            break
    advice = "Give similar actions parameters, and use quantifiers: they stay loops."
    within(len(domain.nodes()), limits.OPERATIONS, "operations in the ground domain", advice=advice)
    return domain


def changing_fluents(domain: Domain) -> set[int]:
    return {
        fluent
        for phase in domain.phases
        for write in phase.writes
        for fluent in write.fluents[write.position.low : write.position.size]
        if not write.code.low == write.code.high == domain.fluents[fluent].initial
    }


def _folded(domain: Domain, changing: set[int]) -> Domain:
    def fold(node: Node) -> Node:
        if node.op == "read" and changing.isdisjoint(node.data):
            return ir.lookup([domain.fluents[fluent].initial for fluent in node.data], node.args[0])
        return node

    return domain.rewritten(ir.rewriter(fold))
