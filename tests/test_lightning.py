"""Our networks under Lightning's own Trainer."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from pandas.testing import assert_frame_equal
from samples import planted_items, quick, run_offline

import recsmith as rs
from recsmith.models.neural import TrainedModel

NEURAL = [kind for kind in rs.MODELS.values() if issubclass(kind, TrainedModel)]
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.mark.parametrize("kind", NEURAL, ids=lambda kind: kind.name)
def test_every_network_trains_as_well_as_with_our_trainer(kind, log, tmp_path):
    seed_everything(0, verbose=False)
    split, model = rs.split.holdout(rs.read(log, items=planted_items())), quick(kind)
    data = rs.lightning.DataModule(split, refit=True)
    module = rs.lightning.Module(model, data, k=5)
    trainer = Trainer(max_epochs=model.epochs, logger=False, enable_checkpointing=False, **QUIET)
    trainer.fit(module, data)
    (logged,) = trainer.test(module, data, verbose=False)
    module.recommender().save(tmp_path / "model")
    judged = rs.evaluate_lists(rs.load(tmp_path / "model").recommend(k=5), split, 5).metrics
    assert logged == pytest.approx(
        {f"test_{name}": judged[f"{name}@5"] for name in ("precision", "recall", "ndcg")}, abs=1e-5
    )
    assert judged["ndcg@5"] > 0.85 * rs.evaluate(model, split, 5).metrics["ndcg@5"]


def test_callbacks_loggers_and_checkpoints_work(log, tmp_path):
    data = rs.lightning.DataModule(rs.split.holdout(log))
    module = rs.lightning.Module(replace(quick(rs.CDAE), sampled=20), data, k=5)
    keeper = ModelCheckpoint(tmp_path, monitor="val_ndcg", mode="max")
    callbacks = [keeper, EarlyStopping("val_ndcg", mode="max", patience=4)]
    logger = CSVLogger(tmp_path)
    trainer = Trainer(
        max_epochs=200, callbacks=callbacks, logger=logger, gradient_clip_val=5, **QUIET
    )
    trainer.fit(module, data)
    assert trainer.current_epoch < 200
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    assert {"loss_epoch", "val_precision", "val_recall", "val_ndcg"} <= set(logged)
    best = rs.lightning.Module.load_from_checkpoint(keeper.best_model_path, data=data)
    assert trainer.validate(best, data, verbose=False)[0]["val_ndcg"] == pytest.approx(
        logged["val_ndcg"].max()
    )
    assert_frame_equal(pd.concat(trainer.predict(best, data)), best.recommender().recommend(k=5))
    assert "new" in best.recommender().update({"user": ["new"], "item": ["i1"]}).users
    with pytest.raises(rs.SettingError, match="not trained by gradient"):
        rs.lightning.Module("ease", data)


def test_two_processes_reach_the_quality_of_one(tmp_path):
    lines = run_offline(
        "two_processes.py", tmp_path, OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo"
    ).stdout.splitlines()
    results = [json.loads(line[7:]) for line in lines if line.startswith("RESULT")]
    assert len(results) == 2
    for first, second, two, one in results:
        assert first == second
        assert two > 0.93 * one
