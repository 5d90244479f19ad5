"""What `peers` has measured, as tables with the targets and as a chart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness import MIB
from matplotlib import rc_context
from matplotlib.figure import Figure
from measure import report

# Values are kept in seconds, bytes and shares of one.
SCALES = {"ms": 1e-3, "kB": 1e3, "MB": 1e6, "MB/s": 1e6, "MiB": MIB, "%": 0.01}
OURS = "PatchFS"


class Value(NamedTuple):
    amount: float
    unit: str

    def __str__(self) -> str:
        number = self.amount / SCALES.get(self.unit, 1)
        digits = f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
        return digits + ("" if self.unit in ("%", "/s") else " ") + self.unit


@dataclass
class Column:
    name: str
    values: dict[str, Value] = field(default_factory=dict)

    def add(self, row: str, amount: float, unit: str) -> None:
        self.values[row] = Value(amount, unit)
        report(f"{self.name}: {row}", str(self.values[row]))


class Target(NamedTuple):
    """`holds` gets our amount, and every amount by the name of its column."""

    text: str
    holds: Callable[[float, dict[str, float]], bool]

    def verdict(self, values: dict[str, Value]) -> str:
        amounts = {name: value.amount for name, value in values.items()}
        return "met" if self.holds(amounts[OURS], amounts) else "**missed**"


class Row:
    def __init__(self, text: str, *targets: Target) -> None:
        self.text = text
        self.targets = targets


@dataclass
class Table:
    title: str
    rows: dict[str, Row]
    columns: list[Column] = field(default_factory=list)

    def column(self, name: str) -> Column:
        self.columns.append(Column(name))
        return self.columns[-1]

    def measured(self) -> list[tuple[Row, dict[str, Value]]]:
        found = [
            (row, {each.name: each.values[key] for each in self.columns if key in each.values})
            for key, row in self.rows.items()
        ]
        return [(row, values) for row, values in found if values]

    def markdown(self, *, judged: bool) -> str:
        names = [column.name for column in self.columns]
        judged = judged and any(row.targets for row in self.rows.values())
        lines = [["work", *names, *["target", ""] * judged]]
        lines.append(["---"] * len(lines[0]))
        for row, values in self.measured():
            lines.append([row.text, *(str(values.get(name, "")) for name in names)])
            if judged:
                lines[-1].append("; ".join(target.text for target in row.targets))
                lines[-1].append("; ".join(target.verdict(values) for target in row.targets))
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def draw(tables: list[Table], path: Path) -> None:
    """A panel of bars for each row that has a target."""
    rows = [each for table in tables for each in table.measured() if each[0].targets]
    height = (len(rows) + 1) // 2
    figure = Figure(figsize=(11, 1.15 * height), layout="constrained")
    for index, (row, values) in enumerate(rows, 1):
        panel = figure.add_subplot(height, 2, index, frame_on=False, xticks=[], xmargin=0.25)
        colours = ["#1f6feb" if name == OURS else "#afb8c1" for name in values]
        bars = panel.barh(list(values), [value.amount for value in values.values()], color=colours)
        panel.bar_label(bars, list(map(str, values.values())), padding=3)
        panel.set_title(row.text.replace("`", ""), loc="left", size="medium", weight="bold")
        panel.tick_params(length=0)
        panel.invert_yaxis()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
