"""Results as a Markdown table."""

from statistics import median, quantiles

from .results import Result, Run, Target

_HEADINGS = ["Work", "Unit", "rlxc", "Peer", "Ratio", "Of the limit", "Rounds", "Target", "Verdict"]
_LEGEND = (
    "Figures are medians over the rounds. Ratios (rlxc over the peer) and shares of the machine's "
    "limit are taken within each round; from five rounds on, brackets hold their middle half."
)


def _figure(values: list[float]) -> str:
    if not values:
        return ""
    value = median(values)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def _with_spread(values: list[float], style: str) -> str:
    if not values:
        return ""
    text = format(median(values), style)
    if len(values) < 5:
        return text
    low, _, high = quantiles(values, method="inclusive")
    return f"{text} ({low:{style}}–{high:{style}})"


def _target(target: Target, unit: str) -> str:
    bounds = {
        "ours": f"{target.bound:g} {unit}",
        "ratio": f"{target.bound:g}×",
        "share": f"{target.bound:.0%}",
    }
    return f"{target.relation} {bounds[target.figure]}"


def _line(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def table_row(result: Result, *, details: bool) -> str:
    cells = [
        result.label,
        result.unit,
        _figure(result.ours),
        _figure(result.peer),
        _with_spread(result.ratios, ".2f"),
        _with_spread(result.shares, ".0%"),
        str(len(result.ours)),
        ", ".join(_target(target, result.unit) for target in result.targets),
        ", ".join("met" if result.meets(target) else "**short**" for target in result.targets),
    ]
    return _line(cells + [result.detail] * details)


def table(run: Run, *, details: bool) -> str:
    headings = _HEADINGS + ["Details"] * details
    rule = ["--:" if 2 <= column <= 6 else "---" for column in range(len(headings))]
    rows = [table_row(result, details=details) for result in run.results]
    machine = f"{run.machine}."
    reads = [limits["read_bytes_per_second"] for result in run.results for limits in result.limits]
    if reads:
        low, middle, high = (pick(reads) / 1e9 for pick in (min, median, max))
        machine += f" Memory was read at {low:.0f} to {high:.0f} GB/s (median {middle:.0f})."
    return "\n".join([_line(headings), _line(rule), *rows, "", machine, _LEGEND])
