"""The rates measured in one run, each beside its peer's: as a table, and as the README's chart."""

import dataclasses
from pathlib import Path

from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True)
class Row:
    suite: str
    work: str
    rate: float
    peer: str = ""
    peer_rate: float | None = None
    target: float | None = None
    unit: str = "steps/s"

    @property
    def ratio(self) -> float | None:
        return None if self.peer_rate is None else self.rate / self.peer_rate


def amount(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def table(rows: list[Row]) -> str:
    lines = ["| work | fastenv | peer | ratio | target |", "|---|---|---|---|---|"]
    for row in rows:
        peer = ratio = target = ""
        if row.ratio is not None:
            peer = f"{amount(row.peer_rate)} ({row.peer})"
            ratio = f"{row.ratio:,.{0 if row.ratio >= 100 else 1 if row.ratio >= 10 else 2}f}×"
        if row.target is not None:
            met = row.rate <= row.target if row.ratio is None else row.ratio >= row.target
            target = (f"under {row.target:g} {row.unit}" if row.ratio is None else f"{row.target:g}×") + ", missed" * (
                not met
            )
        lines.append(f"| {row.work} | {amount(row.rate)} {row.unit} | {peer} | {ratio} | {target} |")
    return "\n".join(lines)


def draw(rows: list[Row], title: str, path: Path) -> None:
    figure = Figure(figsize=(8.4, 0.9 + 0.42 * len(rows)), dpi=110, layout="constrained")
    axes = figure.subplots()
    places = range(len(rows))
    axes.barh([place - 0.2 for place in places], [row.rate for row in rows], 0.38, color="#1f6fd0", label="fastenv")
    axes.barh(
        [place + 0.2 for place in places], [row.peer_rate for row in rows], 0.38, color="#a9b3bc", label=rows[0].peer
    )
    for place, row in enumerate(rows):
        axes.text(row.rate * 1.1, place - 0.2, f"{amount(row.rate)}  ({row.ratio:.1f}×)", va="center", size=9)
    axes.set_yticks(places, [row.work.replace("`", "") for row in rows])
    axes.set(xscale="log", xlabel="steps per second", title=title, ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlim(right=max(row.rate for row in rows) * 12)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path)
