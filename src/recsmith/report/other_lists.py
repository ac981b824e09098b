"""What a comparison measures beside its models: the rules' cost, `together`, and new items."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from recsmith.evaluation.metrics import written
from recsmith.evaluation.statistics import Difference

if TYPE_CHECKING:
    from recsmith.report.findings import Findings


@dataclass(frozen=True)
class HitRate:
    """The share of `cases` whose top k holds an item that was to be found, and a baseline's."""

    k: int
    cases: int
    hit_rate: float
    baseline: str
    baseline_hit_rate: float
    lead: Difference

    def __str__(self) -> str:
        return (
            f"{self.hit_rate:.1%} of {self.cases:,} cases, against {self.baseline_hit_rate:.1%} "
            f"for {self.baseline}: {self.lead}"
        )


def sentences(found: "Findings") -> list[str]:
    said = []
    if (cost := rules_cost(found)) is not None and found.shipped and found.unruled:
        objective, name = found.objective, found.shipped.name
        free = found.unruled.metrics[objective]
        verb = {"worse": "cost", "better": "gain", "tie": "make no measurable difference to"}
        share = f" {abs(cost.mean) / free:.1%} of its" if free and cost.outcome != "tie" else "'s"
        said.append(
            f"The test figures are of the lists under the rules. These {verb[cost.outcome]} "
            f"{name}{share} {objective.upper()}, which is {written(free)} without them: {cost}."
        )
    if each := found.together:
        said.append(
            f"Together finds the hidden item of a later basket in its top {each.k} in {each}."
        )
    if each := found.new_items:
        said.append(f"Among new items alone, the top {each.k} holds one that is taken in {each}.")
    return said


def rules_cost(found: "Findings") -> Difference | None:
    """What the rules add to the shipped model's objective, which is below 0 for a cost."""
    if found.unruled is None or found.shipped is None:
        return None
    ruled = replace(found.shipped, tests=found.shipped.tests[:1])  # the same fit
    return ruled.lead_over(found.unruled, found.objective, 1)


def to_dict(found: "Findings") -> dict[str, Any]:
    cost = rules_cost(found)
    return {
        "rules": found.rules.to_dict(),
        "rules_cost": cost and found.unruled and {**asdict(cost), "without": found.unruled.metrics},
        "fits_together": found.fits_together,
        "together": found.together and asdict(found.together),
        "new_items": found.new_items and asdict(found.new_items),
    }
