"""CDAE on MovieLens 1M: trained by Lightning, tuned by Ray Tune, logged to a Comet archive.

python examples/cdae_movielens.py [RATINGS [TRIALS [EPOCHS]]]
"""

import os
import sys
import tempfile

# Set before Ray is imported, this keeps it on loopback.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import pandas as pd
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback
from ray import tune

import recsmith as rs

SPACE = {
    "hidden": tune.choice([50, 100, 200]),
    "corruption": tune.choice([0.3, 0.5, 0.8]),
    "activation": tune.choice(["sigmoid", "tanh"]),
    "negatives": tune.choice([1, 5, 20]),
    "learning_rate": tune.loguniform(2e-3, 3e-2),
    "weight_decay": tune.loguniform(0.01, 0.3),
}
SHOWN = ["ndcg", "precision", "recall", "coverage", "gini_diversity", "novelty"]
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
QUIET["enable_model_summary"] = False


def train(settings, data, *callbacks, epochs):
    seed_everything(0, verbose=False)
    module = rs.lightning.Module(rs.CDAE(**settings), data, k=20)
    every = max(1, epochs // 8)
    options = {"check_val_every_n_epoch": every, "num_sanity_val_steps": 0, **QUIET}
    Trainer(max_epochs=epochs, callbacks=list(callbacks), **options).fit(module, data)
    return module


def trial(settings, split, epochs):
    def report(trainer, module):
        ndcg = trainer.callback_metrics["val_ndcg"].item()
        tune.report({"ndcg": ndcg, "epoch": trainer.current_epoch + 1})

    reporter = LambdaCallback(on_validation_end=report)
    train(settings, rs.lightning.DataModule(split), reporter, epochs=epochs)


def main(ratings=None, trials=24, epochs=40):
    core = {"min_rating": 4, "min_per_user": 5, "min_per_item": 5}
    data = rs.read(ratings, **core) if ratings else rs.movielens("1m", **core)
    split = rs.split.holdout(data, 0.2)  # its validation part is a fifth of the rest
    print(data.summary())

    with rs.ray_cluster(), tempfile.TemporaryDirectory() as folder:
        early_stopping = tune.schedulers.ASHAScheduler(
            max_t=100, reduction_factor=2, grace_period=2
        )
        results = tune.Tuner(
            tune.with_parameters(trial, split=split, epochs=int(epochs)),
            param_space=SPACE,
            tune_config=tune.TuneConfig(
                metric="ndcg",
                mode="max",
                num_samples=int(trials),
                search_alg=tune.search.BasicVariantGenerator(random_state=0),
                scheduler=early_stopping,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        curves = [each.metrics_dataframe.set_index("epoch")["ndcg"] for each in results]
    tried = pd.DataFrame([each.config for each in results])
    tried["ndcg"] = [curve.max() for curve in curves]
    for (number, settings), curve in zip(tried[list(SPACE)].iterrows(), curves, strict=True):
        rs.track("comet", f"cdae {number}", settings.to_dict(), curves={"ndcg": curve.to_dict()})

    best = tried["ndcg"].idxmax()
    settings, refit = results[best].config, rs.lightning.DataModule(split, refit=True)
    lists = train(settings, refit, epochs=int(curves[best].idxmax())).recommender().recommend(k=20)
    tests = {"cdae": rs.evaluate_lists(lists, split, 20)}
    tests |= {name: rs.evaluate(name, split, 20) for name in ("ease", "popular")}
    table = pd.DataFrame({n: {m: t.metrics[f"{m}@20"] for m in SHOWN} for n, t in tests.items()})
    rs.track("comet", "cdae test", settings, table["cdae"].to_dict())
    print(f"\nBest on validation: {settings}\n\nOn the test set, at 20:\n{table.T.round(4)}")
    # Every trial ran as far as its second check, so they are compared there.
    early = pd.Series([curve.iloc[:2].max() for curve in curves])
    ranks = tried[list(SPACE)].rank().corrwith(early.rank()).sort_values(key=abs, ascending=False)
    print(
        "\nWhich settings mattered most (rank correlation with "
        f"NDCG):\n{ranks.round(2).to_string()}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
