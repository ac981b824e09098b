"""The real data sets as tasks: a split, whether repeats count, and the figures to report."""

import os
from dataclasses import dataclass
from pathlib import Path

import recsmith as rs


@dataclass(frozen=True)
class Task:
    """`metrics` are all at one k. Without a `form`, the folder has its own test set."""

    folder: str
    metrics: tuple[str, ...]
    repeats: bool = False
    form: str = "given"

    @property
    def k(self) -> int:
        return int(self.metrics[0].partition("@")[2])

    def file(self, name: str) -> Path:
        found = sorted(Path(os.environ.get("RECSMITH_DATA", ""), self.folder).glob(f"{name}.csv*"))
        if not found:
            raise SystemExit(f"{self.folder}/{name}.csv is not in the folder RECSMITH_DATA.")
        return found[0]

    def split(self) -> rs.Split:
        if self.form == "given":
            return rs.split.given(self.file("train"), self.file("test"))
        if self.form == "leave-last":
            return rs.split.leave_last(self.file("events"))
        data = rs.read(self.file("events"), items=self.file("items"))
        cold = [item for item in data.catalogue.ids.to_list() if int(item) % 5 == 0]
        return rs.split.cold_items(data, items=cold)


TASKS = {
    "diginetica": Task("diginetica", ("hit_rate@20", "mrr@20"), repeats=True),
    "beauty": Task("beauty", ("ndcg@10",), form="leave-last"),
    "tafeng": Task("tafeng", ("recall@10",), repeats=True),
    "retail-repeats": Task("online-retail", ("ndcg@10",), repeats=True),
    "retail-new": Task("online-retail", ("ndcg@10",)),
    "gowalla": Task("gowalla", ("recall@20", "ndcg@20")),
    "ml-1m": Task("ml-1m", ("ndcg@20",)),
    "citeulike-a": Task("citeulike-a", ("ndcg@20",)),
    "citeulike-t-cold": Task("citeulike-t", ("ndcg@20",), form="cold-items"),
}
