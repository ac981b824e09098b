"""A GPU that fails, and what only a real one can show."""

import gc
import pickle
import sys
import threading
import weakref
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer, seed_everything
from samples import planted_items, quick, random_log, scores_of

import recsmith as rs
from recsmith.kernels import device_algebra
from recsmith.models.linear import solvers
from recsmith.models.neural import TrainedModel
from recsmith.neural import steps, trainer
from recsmith.neural.batches import Batch
from recsmith.neural.products import bag_product
from recsmith.runtime import devices
from recsmith.runtime.options import Run
from recsmith.tuning.trial import TrialRunner

NEURAL = [kind for kind in rs.MODELS.values() if issubclass(kind, TrainedModel)]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture
def claimed_gpu(monkeypatch):
    """PyTorch's CPU device under a GPU's name, so that the code for GPUs runs anywhere."""
    monkeypatch.setattr(devices, "resolve_device", lambda name: "cpu" if name == "cpu" else "cpu:0")
    monkeypatch.setattr(solvers, "MIN_DEVICE_OPERATIONS", 0)


def test_auto_skips_a_gpu_that_cannot_compute(monkeypatch, caplog):
    def refuse(*_, **__):
        raise torch.AcceleratorError("CUDA error: no kernel image is available\nand more")

    monkeypatch.setattr(devices, "version", lambda name: "2.13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", refuse)
    assert devices.resolve_device("auto") == "cpu"
    assert "(CUDA error: no kernel image is available)" in caplog.text


@pytest.mark.parametrize(
    ("error", "refusal"),
    [(torch.OutOfMemoryError, rs.TooLargeError), (torch.AcceleratorError, rs.TrainingError)],
)
@pytest.mark.parametrize("model", [rs.EASE(), rs.CDAE(epochs=2)], ids=lambda model: model.name)
def test_the_cpu_takes_over_from_a_gpu_that_fails(
    model, error, refusal, data, claimed_gpu, monkeypatch, caplog
):
    expected, train = rs.fit(model, data, device="cpu"), trainer.train

    def fail(*_):
        raise error("it broke")

    monkeypatch.setattr(device_algebra.DeviceAlgebra, "subtract", fail)
    monkeypatch.setattr(trainer, "train", lambda *a: train(*a) if a[-1] == "cpu" else fail())
    fitted = rs.fit(model, data)
    assert (fitted.note, "(it broke), so it goes on" in caplog.text) == (expected.note, True)
    assert np.array_equal(scores_of(fitted), scores_of(expected))
    if (model.name, error) == ("ease", torch.OutOfMemoryError):
        assert rs.fit(model, data, device="cuda").note == "EASE took the exact solver."
    else:
        with pytest.raises(refusal, match="--device cpu"):
            rs.fit(model, data, device="cuda")


def test_ease_from_a_gpu_is_like_any_other(data, claimed_gpu):
    fitted = pickle.loads(pickle.dumps(rs.fit(rs.EASE(), data)))
    assert "on cpu:0" in fitted.note
    assert fitted.explain("u1", "i5").attrs["exact"]


def test_a_failed_trial_keeps_no_network_alive(data, claimed_gpu):
    built = []

    @dataclass(frozen=True, kw_only=True)
    class Huge(rs.CDAE):
        def network(self, x):
            network = super().network(x)
            built.append(weakref.ref(network))
            raise torch.OutOfMemoryError("no room")

    with pytest.raises(rs.TooLargeError) as caught:
        rs.tune(Huge, data, 1, device="cuda")
    gc.collect()
    assert (built[0](), caught.value.__cause__) == (None, None)


def test_trials_on_ray_use_only_the_gpus_that_they_reserve(data):
    def device(**run):
        evaluator = rs.compare(data, "popular", trials=1).evaluator
        return TrialRunner(evaluator, 10, Run(engine="ray", **run), data.shape).context.run.device

    assert (device(), device(trial_gpus=0.5)) == ("cpu", "auto")
    with pytest.raises(rs.SettingError, match="--trial-gpus"):
        device(device="cuda")


def test_other_accelerators_are_not_taken_for_the_cpu(data):
    batch = Batch.of(data.pairs, torch.arange(len(data.users), device="meta"))
    table = torch.zeros(len(data.items), 5, device="meta", requires_grad=True)
    assert bag_product(batch, table).shape == (len(data.users), 5)


@pytest.mark.parametrize(
    ("accelerator", "precision"),
    [
        ("cpu", "bf16-mixed"),
        *(pytest.param("cuda", p, marks=needs_gpu) for p in ("32-true", "bf16-mixed", "16-mixed")),
    ],
)
@pytest.mark.parametrize("kind", [rs.MultVAE, rs.TwoTower, rs.SequenceTower, rs.ItemItem])
def test_lightning_trains_and_ranks_at_any_precision(kind, accelerator, precision, log):
    seed_everything(0, verbose=False)
    split, model = rs.split.holdout(rs.read(log, items=planted_items())), quick(kind)
    data = rs.lightning.DataModule(split, refit=True)
    module = rs.lightning.Module(model, data, k=5)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    runner = Trainer(
        max_epochs=model.epochs, accelerator=accelerator, devices=1, precision=precision, **quiet
    )
    runner.fit(module, data)
    logged = runner.test(module, data, verbose=False)[0]["test_ndcg"]
    served = rs.evaluate_lists(module.recommender().recommend(k=5), split, 5).metrics["ndcg@5"]
    assert logged == pytest.approx(served, rel=0.05)
    assert served > 0.8 * rs.evaluate(model, split, 5, device="cpu").metrics["ndcg@5"]


@needs_gpu
@pytest.mark.parametrize("kind", NEURAL, ids=lambda kind: kind.name)
def test_every_network_learns_as_well_on_a_gpu(kind, log, caplog):
    split, model = rs.split.holdout(log), replace(quick(kind), epochs=None, batch_size=16)
    gpu, cpu = (rs.evaluate(model, split, 5, device=d).metrics["ndcg@5"] for d in ("cuda", "cpu"))
    assert gpu > 0.88 * cpu
    assert "without CUDA graphs" not in caplog.text


@needs_gpu
def test_training_survives_a_failed_capture(data, monkeypatch, caplog):
    kind = type(quick(rs.CDAE).network(data.pairs))
    loss, stream = kind.loss, torch.cuda.current_stream()

    def waiting(self, batch):
        return loss(self, batch) + 0 * float(batch.values.sum())

    model, split = replace(quick(rs.CDAE), batch_size=16), rs.split.holdout(data)
    expected = rs.evaluate(model, split, device="cuda").metrics["ndcg@10"]
    with monkeypatch.context() as patch:
        patch.setattr(kind, "loss", waiting)
        reached = rs.evaluate(model, split, device="cuda").metrics["ndcg@10"]
    assert caplog.text.count("without CUDA graphs") == 1
    assert reached == pytest.approx(expected, rel=0.1)
    assert torch.cuda.current_stream() == stream
    rs.fit(model, data, device="cuda")
    assert caplog.text.count("without CUDA graphs") == 1


@needs_gpu
def test_another_thread_does_not_spoil_a_capture(data, monkeypatch, caplog):
    step, side = steps.Steps._step, torch.cuda.Stream()

    def allocate():
        with torch.cuda.stream(side):
            torch.ones(50_000_000, device="cuda").sum().item()

    def disturbed(self, batch):
        if torch.cuda.is_current_stream_capturing():
            (thread := threading.Thread(target=allocate)).start()
            thread.join()
        return step(self, batch)

    monkeypatch.setattr(steps.Steps, "_step", disturbed)
    rs.fit(rs.CDAE(epochs=2, batch_size=16), data, device="cuda")
    assert "without CUDA graphs" not in caplog.text


@needs_gpu
def test_a_comparison_goes_on_when_the_gpu_is_full(monkeypatch, caplog):
    monkeypatch.setattr(solvers, "MIN_DEVICE_OPERATIONS", 0)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + (3 << 20)
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        models = [rs.EASE(), rs.MultVAE(epochs=1, hidden=4000)]
        verdict = rs.compare(random_log(6000, 6000, 60_000), models, trials=1)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert verdict["mult-vae"].tests
    assert (verdict["ease"].model.solver, "on the CPU" in caplog.text) == ("exact", True)


def test_auto_is_the_cpu_where_pytorch_cannot_be_loaded(monkeypatch):
    monkeypatch.setattr(devices, "version", lambda name: "2.13.0")
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert devices.resolve_device("auto") == "cpu"
