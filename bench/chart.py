#!/usr/bin/env python3
"""Draws the chart of docs/performance.md from `make bench ARGS="--json FILE"`, and prints its table."""

import argparse
import json
import math
from html import escape
from pathlib import Path

from report import duration

NAMES = {"torch": "PyTorch", "torch-compile": "torch.compile", "jax": "JAX", "ort": "ONNX Runtime"}
WIDTH, LEFT, RIGHT, TOP, ROW = 760, 210, 590, 56, 24
FASTER, SLOWER, INK = "#2b7bba", "#d9730d", "#222"


def peer(row: dict) -> str:
    return NAMES.get(row["fastest"], row["fastest"])


def table(rows: list[dict]) -> str:
    heads = ["workload", "Tycho", "fastest peer", "ratio", "goal", "with `ty.jit`", "share of peak"]
    lines = [heads, ["---"] * len(heads)]
    for row in rows:
        lines.append([
            f"`{row['name']}`",
            duration(row["seconds"]["tycho"]),
            f"{peer(row)}, {duration(row['seconds'][row['fastest']])}",
            f"{row['value']:.2f}",
            f"{row['least']:g}" + ("" if row["passed"] else ", missed"),
            f"{row['jit']:.2f}" if "jit" in row else "",
            f"{row['share']:.0%} of {row['peak']}" if "share" in row else "",
        ])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def upright(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def chart(rows: list[dict], machine: str) -> str:
    """Bars from 1 on a scale of logarithms, so that a loss looks as large as the same gain."""
    powers = [math.log2(row[key]) for row in rows for key in ["value", "least"]]
    low, high = math.floor(min(*powers, 0)), math.ceil(max(*powers, 1))
    bottom = TOP + ROW * len(rows)

    def x(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(value) - low) / (high - low)

    marks = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(12, 22, "The fastest peer's time over Tycho's: above 1, Tycho is faster. | is the goal."),
        text(12, 41, machine),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        marks.append(upright(x(tick), TOP, bottom, "#888" if tick == 1 else "#ddd"))
        marks.append(text(x(tick), bottom + 18, f"{tick:g}", "middle"))
    for i, row in enumerate(rows):
        y, value = TOP + ROW * i, row["value"]
        start, end = sorted([x(1), x(value)])
        marks += [
            text(LEFT - 10, y + 16, row["name"], "end"),
            f'<rect x="{start:.1f}" y="{y + 5}" width="{end - start:.1f}" height="14" '
            f'fill="{FASTER if value >= 1 else SLOWER}"/>',
            upright(x(row["least"]), y + 2, y + 22, INK, 2),
            text(RIGHT + 12, y + 16, f"{value:.2f} {peer(row)}"),
        ]
    return "\n".join([*marks, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("svg", type=Path)
    parser.add_argument("--parts", default="speed,models", help="default: %(default)s")
    args = parser.parse_args()
    figures = json.loads(args.json.read_text())
    chosen = [row for row in figures["rows"] if row["part"] in args.parts.split(",")]
    chosen = [row for row in chosen if "fastest" in row and row["least"]]
    if not chosen:
        parser.error(f"{args.json} has no ratios against peers from the parts {args.parts}")
    args.svg.write_text(chart(chosen, figures["machine"]))
    print(table(chosen))
