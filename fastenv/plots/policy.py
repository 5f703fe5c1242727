"""A policy on its machine's state diagram."""

from typing import TYPE_CHECKING

from fastenv.runs import Policy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def policy_diagram(policy: Policy, title: str = "") -> "Figure":
    machine = policy.named.machine
    if machine is None:
        raise ValueError(f"{policy.named.name} is not a Machine, so it has no state diagram")
    return machine.diagram.figure({row: policy.actions(row) for row in range(len(machine.states))}, title=title)
