"""What a row measured, and how that is judged."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Literal

from .process import BenchmarkError
from .workspace import write_json

RATE = "tokens/s"


@dataclass
class Target:
    figure: Literal["ours", "ratio", "share"]
    relation: Literal["≥", ">", "≤"]
    bound: float


@dataclass
class Result:
    """The lists have an entry for each round, or none."""

    unit: str
    targets: list[Target]
    ours: list[float] = field(default_factory=list)
    peer: list[float] = field(default_factory=list)
    # Our rate as a share of the machine's limit, and that limit.
    shares: list[float] = field(default_factory=list)
    limits: list[dict[str, float]] = field(default_factory=list)
    # The peer's settings, or what else lies behind the figures.
    detail: str = ""
    name: str = ""
    label: str = ""

    @property
    def ratios(self) -> list[float]:
        """Round by round: a ratio of medians could set a fast spell against a slow one."""
        return [ours / peer for ours, peer in zip(self.ours, self.peer, strict=False)]

    def meets(self, target: Target) -> bool:
        value = median(
            {"ours": self.ours, "ratio": self.ratios, "share": self.shares}[target.figure]
        )
        bound = target.bound
        return {"≥": value >= bound, ">": value > bound, "≤": value <= bound}[target.relation]


@dataclass
class Run:
    machine: str
    results: list[Result] = field(default_factory=list)

    def save(self, path: Path) -> None:
        write_json(path, asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Run":
        try:
            saved = json.loads(path.read_bytes())
            results = [
                Result(**row | {"targets": [Target(**target) for target in row["targets"]]})
                for row in saved["results"]
            ]
            return cls(saved["machine"], results)
        except (ValueError, KeyError, TypeError) as error:
            raise BenchmarkError(f"{path} does not hold the results of a run: {error}") from error
