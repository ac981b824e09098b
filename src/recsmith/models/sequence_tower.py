from dataclasses import dataclass

from recsmith.data.split import Split
from recsmith.models.settings import inherited
from recsmith.models.two_tower import TwoTower


@dataclass(frozen=True, kw_only=True)
class SequenceTower(TwoTower):
    """The two-tower model that reads a history in order, under a name of its own for `compare`."""

    name = "sequence-tower"

    user_input: str | None = inherited("sequence")
    factors: int = inherited(64)
    learning_rate: float = inherited(0.004)
    weight_decay: float = inherited(0.02)

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        return split.in_order
