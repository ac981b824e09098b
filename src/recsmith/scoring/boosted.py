"""Candidates scored by boosted trees over the members' scores and the features of each pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsmith.arrays import Floats
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.errors import StoreError
from recsmith.kernels.csr import CSR
from recsmith.kernels.trees import Trees
from recsmith.runtime.options import Run
from recsmith.scoring.candidates import MemberScores, SecondStage
from recsmith.scoring.pair_features import Columns, PairFeatures
from recsmith.scoring.scorer import Changes, Request

FEATURES_PER_MEMBER = 3


@dataclass(frozen=True, eq=False)
class Boosted(SecondStage):
    """score = `prior` + the trees' sum, in log-odds. `gains` has each feature's share in them."""

    names: tuple[str, ...]  # of the members
    features: PairFeatures
    trees: Trees
    gains: dict[str, float]
    logits = True

    @property
    def importances(self) -> dict[str, float]:
        return self.gains

    def columns(
        self, request: Request, members: Sequence[MemberScores], candidates: CSR
    ) -> Columns:
        for name, member in zip(self.names, members, strict=True):
            scores, best = member.scores(candidates), member.reference[1]
            lead = scores - np.repeat(best[:, -1], candidates.lengths)
            spread = np.repeat(np.maximum(best[:, 0] - best[:, -1], 1e-30), candidates.lengths)
            yield f"{name}'s rank", member.ranks(candidates, scores)
            yield f"{name}'s score", scores
            yield (
                f"{name}'s score against its best",
                np.clip(lead, -100 * spread, 100 * spread) / spread,
            )
        yield from self.features.columns(request, candidates)

    def table(self, request: Request, members: Sequence[MemberScores], candidates: CSR) -> Floats:
        """A row for each feature, and a column for each candidate."""
        columns = [values for _, values in self.columns(request, members, candidates)]
        return np.array(columns, np.float32)

    def prior(self, table: Floats) -> Floats:
        """The trees start from the members' ranks, which order what they cannot tell apart."""
        ranks = table[: FEATURES_PER_MEMBER * len(self.members) : FEATURES_PER_MEMBER]
        return np.asarray(np.log((1 / (5 + ranks)).mean(axis=0)) / 2)

    def rescore(self, request: Request, members: Sequence[MemberScores], candidates: CSR) -> Floats:
        table = self.table(request, members, candidates)
        if self.gains and len(self.gains) != len(table):  # the trees would read past the table
            raise StoreError("The reranker's trees do not fit its features; fit it again.")
        return self.prior(table) + self.trees.predict(table)

    def with_items(self, table: Catalogue, new: Ids, run: Run) -> Self | None:
        grown = super().with_items(table, new, run)
        return grown and replace(grown, features=self.features.with_items(table, new))

    def with_changes(self, changes: Changes) -> Self:
        return replace(super().with_changes(changes), features=self.features.with_changes(changes))
