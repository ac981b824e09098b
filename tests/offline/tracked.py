import json
import os

from samples import planted_items, planted_log

import recsmith as rs

data = rs.read(planted_log(), items=planted_items().assign(title="a private title"))
grid = {
    name: {"half_life": [None]} for name in ("popular", "item-knn", "content-knn", "ease", "cdae")
}
verdict = rs.compare(data, [rs.CDAE(hidden=8)], trials=1, track=os.environ["TRACKER"], grid=grid)
trial = verdict["cdae"].trials[0]
print(
    "RESULT",
    json.dumps([trial.curve, trial.quality, verdict.winner, verdict.results[0].metrics["ndcg@20"]]),
)

if os.environ["TRACKER"] == "mlflow":
    from mlflow import MlflowClient

    client = MlflowClient("sqlite:///mlflow.db")
    runs = {
        r.info.run_name: r
        for r in client.search_runs([client.get_experiment_by_name("recsmith").experiment_id])
    }
    run, best = runs["cdae trial 1"], runs[f"{verdict.winner} test"]
    history = client.get_metric_history(run.info.run_id, "epoch_validation_ndcg_at_20")
    assert {each.step: each.value for each in history} == trial.curve
    assert (run.data.params["hidden"], run.data.metrics["validation_ndcg_at_20"]) == (
        "8",
        trial.quality,
    )
    assert best.data.metrics["test_ndcg_at_20"] == verdict.results[0].metrics["ndcg@20"]
    assert (len(runs), set(run.data.tags)) == (12, {"mlflow.runName"})
