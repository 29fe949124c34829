"""Speeds over the peer's as an SVG bar chart."""

import math
from html import escape
from statistics import median

from .process import BenchmarkError
from .results import RATE, Result

_LINE = 20
_TOP = 34
_BARS = 340
_CHARACTER = 6.6

# A page's theme need not be the one that an image is told of, so these colours suit both.
_STYLE = (
    "text{font:12px sans-serif;fill:#777e87}rect{fill:#2f81f7}.short{fill:#c9821a}"
    "line{stroke:#777e87}.grid{opacity:.25}.target{stroke-width:2}"
)


def chart(results: list[Result]) -> str:
    rows = [result for result in results if result.unit == RATE]
    if not rows:
        raise BenchmarkError("there is no row in tokens a second to draw")
    goals = [next(target for target in row.targets if target.figure == "ratio") for row in rows]
    ratios = [median(row.ratios) for row in rows]
    most = math.ceil(max(*ratios, *(goal.bound for goal in goals)))
    left = round(_CHARACTER * max(len(row.label) for row in rows)) + 12
    bottom = _TOP + _LINE * len(rows)
    width, height = left + _BARS + 56, bottom + 24

    def x(ratio: float) -> float:
        return round(left + _BARS * ratio / most, 1)

    def text(at: float, y: int, anchor: str, words: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def upright(ratio: float, top: int, end: int, kind: str) -> str:
        return f'<line class="{kind}" x1="{x(ratio)}" x2="{x(ratio)}" y1="{top}" y2="{end}"/>'

    title = "rlxc's speed over the peer's. Ticks are targets; amber bars fall short."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
        text(width / 2, 16, "middle", title),
    ]
    for whole in range(0, most + 1, math.ceil(most / 8)):
        parts.append(upright(whole, _TOP - 4, bottom, "grid"))
        parts.append(text(x(whole), bottom + 16, "middle", f"{whole}×"))
    for index, (row, ratio, goal) in enumerate(zip(rows, ratios, goals, strict=True)):
        y, kind = _TOP + _LINE * index, "met" if row.meets(goal) else "short"
        parts += [
            text(left - 8, y + 12, "end", row.label),
            f'<rect class="{kind}" x="{left}" y="{y + 2}" width="{x(ratio) - left:.1f}" '
            'height="12"/>',
            upright(goal.bound, y, y + 16, "target"),
            text(x(max(ratio, goal.bound)) + 6, y + 12, "start", f"{ratio:.2f}×"),
        ]
    return "\n".join([*parts, "</svg>\n"])
