"""RecTools' CandidateRankingModel: TRAIN OUT REPEATS. Prints the seconds to fit and to list."""

import sys
import time
from datetime import timedelta

import pandas as pd
from implicit.nearest_neighbours import CosineRecommender
from lightgbm import LGBMClassifier
from rectools.dataset import Dataset
from rectools.model_selection import TimeRangeSplitter
from rectools.models import EASEModel, ImplicitItemKNNWrapperModel, PopularModel, ranking

PAIR = ["user_id", "item_id"]


class History(ranking.CandidateFeatureCollector):
    """It has no features of its own, so it gets the ones that count most."""

    def _get_item_features(self, items, dataset, fold_info):
        log = dataset.get_raw_interactions()
        age = (log["datetime"].max() - log["datetime"]).dt.days
        sales = {f"last_{d}": log[age < d].groupby("item_id").size() for d in (7, 30, 1000)}
        return pd.DataFrame(sales).fillna(0).reset_index()

    def _get_user_item_features(self, useritem, dataset, fold_info):
        log = dataset.get_raw_interactions()
        log = log.assign(age=(log["datetime"].max() - log["datetime"]).dt.days)
        return log.groupby(PAIR)["age"].agg(["size", "min", "max"]).reset_index()


def main(train: str, out: str, repeats: bool) -> None:
    log = pd.read_csv(train, dtype={"item": str}, parse_dates=["time"])
    log = log.set_axis([*PAIR, "datetime"], axis=1).assign(weight=1.0)
    members = [
        EASEModel(regularization=500),
        ImplicitItemKNNWrapperModel(CosineRecommender(K=100)),
        PopularModel(period=timedelta(days=14)),
    ]
    model = ranking.CandidateRankingModel(
        [ranking.CandidateGenerator(each, 100, True, True, 0.0, 101) for each in members],
        TimeRangeSplitter("30D", n_splits=1, filter_already_seen=not repeats),
        ranking.Reranker(LGBMClassifier(n_estimators=200, learning_rate=0.05, verbose=-1)),
        ranking.PerUserNegativeSampler(60, random_state=0),
        History(),
    )
    dataset, started = Dataset.construct(log), time.perf_counter()
    model.fit(dataset)
    fitted = time.perf_counter()
    lists = model.recommend(log["user_id"].unique(), dataset, 10, filter_viewed=not repeats)
    print(fitted - started, time.perf_counter() - fitted)
    lists[[*PAIR, "rank"]].set_axis(["user", "item", "rank"], axis=1).to_csv(out, index=False)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3] == "True")
