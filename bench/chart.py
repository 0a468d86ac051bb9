"""Draws the chart of docs/performance.md.

gridloom bench --json | python3 bench/chart.py > docs/images/roofline.svg
"""

from __future__ import annotations

import json
import math
import sys
from html import escape
from typing import Any

LEFT, TOP, WIDTH, ROW = 250, 56, 470, 30
FUSED, ONE_STEP = "#1f6fb2", "#b5bcc4"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, length: float, height: int, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{height}" fill="{colour}"/>'


def chart(table: dict[str, Any]) -> str:
    # A grid that fits the cache has no memory roofline to speak of.
    rows = [row for row in table["rows"] if row["one_step_rate"] and "solve" not in row]
    rows = [row for row in rows if math.prod(row["size"]) > 1e7]
    # Each scheme is drawn once.
    rows = [row for row in rows if not row["name"].endswith(", as rates")]
    unit = WIDTH / max(row["rate"] / row["roofline"] for row in rows)
    bottom = TOP + ROW * len(rows)
    parts = [
        bar(0, 0, LEFT + WIDTH + 50, bottom + 28, "white"),
        text(10, 20, f"Multiples of the memory roofline on one {table['device']}"),
        bar(LEFT, 32, 12, 12, FUSED) + text(LEFT + 18, 43, "default options"),
        bar(LEFT + 150, 32, 12, 12, ONE_STEP) + text(LEFT + 168, 43, "one step a pass"),
    ]
    for place, row in enumerate(rows):
        y, multiple = TOP + ROW * place, row["rate"] / row["roofline"]
        parts += [
            text(LEFT - 8, y + 16, row["name"], "end"),
            bar(LEFT, y, unit * multiple, 15, FUSED),
            bar(LEFT, y + 16, unit * row["one_step_rate"] / row["roofline"], 7, ONE_STEP),
            text(LEFT + unit * max(multiple, 1) + 6, y + 13, f"{multiple:.2f}"),
        ]
    parts += [
        bar(round(LEFT + unit), TOP - 4, 1, bottom - TOP + 6, "black"),
        text(LEFT + unit, bottom + 18, "roofline", "middle"),
    ]
    size = f'width="{LEFT + WIDTH + 50}" height="{bottom + 28}"'
    font = 'font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>"])


if __name__ == "__main__":
    print(chart(json.load(sys.stdin)))
