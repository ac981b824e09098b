import errno
import inspect
import json
import mmap
import os
import shutil
import threading
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import planted_items, quick, run_python

import recsmith as rs
from recsmith.store.migrations import _with_row_order
from recsmith.store.tags import CLASSES

SAVED = Path(__file__).parent / "saved"


@pytest.fixture(scope="module")
def models(log):
    data = rs.read(log, items={"item": ["i1"], "title": ["One"]})
    return rs.fit(rs.EASE(l2=5), data), rs.fit(rs.ItemKNN(), data)


@pytest.fixture
def saved(models, tmp_path):
    models[0].save(tmp_path / "model")
    return tmp_path / "model"


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)


def test_arrays_are_mapped_and_nothing_is_pickled(saved):
    assert {path.suffix for path in files(saved)} == {".json", ".npy", ".arrow"}
    weights = rs.load(saved).ranker.scorer.weights
    while isinstance(weights, np.ndarray):
        weights = weights.base
    assert isinstance(weights, mmap.mmap)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: content[:-40] + bytes([content[-40] ^ 1]) + content[-39:],
        None,
    ],
    ids=["cut", "emptied", "one bit", "deleted"],
)
def test_damage_to_any_file_is_named(saved, damage):
    for path in files(saved):
        content = path.read_bytes()
        path.unlink()
        if damage:
            path.write_bytes(damage(content))
        with pytest.raises(rs.StoreError, match=r"damaged|no saved model"):
            rs.load(saved)
        path.write_bytes(content)


def test_a_newer_format_is_refused(saved):
    manifest = json.loads((saved / "model.json").read_text())
    (saved / "model.json").write_text(json.dumps({**manifest, "format": 999}))
    with pytest.raises(rs.StoreError, match="upgrade"):
        rs.load(saved)


def test_saving_again_replaces_the_model_and_keeps_other_files(saved, models):
    opened = rs.load(saved)
    (saved / "notes.txt").write_text("mine")
    models[1].save(saved)
    assert rs.load(saved).name == "item-knn"
    assert len(list(saved.glob("arrays-*"))) == 1
    assert (saved / "notes.txt").read_text() == "mine"
    assert_frame_equal(opened.recommend(), models[0].recommend())


@pytest.mark.parametrize("name", ["thesis.txt", "model.json"])
def test_never_writes_over_what_is_not_a_model(models, tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(rs.StoreError, match="not a recsmith model"):
            models[0].save(target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']


def test_a_full_disk_at_any_write_leaves_a_whole_model(saved, models, monkeypatch):
    before, outcomes = files(saved), []
    for allowed in range(100):
        writes = iter(range(allowed))

        def fsync(descriptor, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)
        with pytest.raises(rs.StoreError, match="No space left"):
            models[1].save(saved)
        outcomes.append(rs.load(saved).name)
        if outcomes[-1] == "item-knn":
            break
        assert files(saved) == before
    assert outcomes.count("ease") > 10


def test_a_kill_while_saving_leaves_the_earlier_model(saved, models, tmp_path):
    models[1].save(tmp_path / "other")
    killed = run_python(f"""
        import os, recsmith as rs
        writes = iter(range(5))
        os.fsync = lambda descriptor: next(writes, None) is None and os._exit(9)
        rs.load({str(tmp_path / "other")!r}).save({str(saved)!r})
    """)
    assert killed.returncode == 9
    assert rs.load(saved).name == "ease"
    models[1].save(saved)
    assert len(list(saved.glob("arrays-*"))) == 1


def test_loading_while_others_save_always_gives_a_whole_model(saved, models):
    savers = [
        threading.Thread(target=lambda m=m: [m.save(saved) for _ in range(10)]) for m in models
    ]
    for saver in savers:
        saver.start()
    names = {rs.load(saved).name}
    while any(saver.is_alive() for saver in savers):
        names.add(rs.load(saved).name)
    assert names <= {"ease", "item-knn"}


def test_every_model_but_a_sequence_answers_without_pytorch(log, tmp_path):
    for name, kind in rs.MODELS.items():
        if not kind().weighting.ordered:
            rs.fit(quick(kind), rs.read(log, items=planted_items())).save(tmp_path / name)
    result = run_python(f"""
        import pathlib, sys, recsmith as rs
        for path in pathlib.Path({str(tmp_path)!r}).iterdir():
            model = rs.load(path)
            assert len(model.recommend(["u1"], [["i1"]])) == 10 and model.model.name == path.name
        assert "torch" not in sys.modules
    """)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("archive", sorted(SAVED.glob("*.zip")), ids=lambda path: path.stem)
def test_a_model_of_each_released_format_still_opens(archive, tmp_path):
    """Each holds a blend of every kind of scorer on generated data, and the lists that it gave."""
    shutil.unpack_archive(archive, tmp_path)
    loaded = rs.load(tmp_path / "model")
    lists = loaded.recommend(["u1", "u2", "nobody"], [[], ["i7"], []], k=5)
    assert_frame_equal(lists, pd.read_parquet(tmp_path / "lists.parquet"), rtol=1e-3)
    assert loaded.model.name == "blend"


def test_the_tags_of_the_format_stay_and_each_names_its_class():
    """A line may be added here, but none may change: saved models depend on it."""
    saved = json.loads((SAVED / "format-3-fields.json").read_text())
    found = {}
    for tag, path in CLASSES.items():
        module, _, name = path.rpartition(".")
        found[tag] = set(
            inspect.signature(getattr(import_module(f"recsmith.{module}"), name)).parameters
        )
    assert all(set(names) <= found[tag] for tag, names in saved.items())


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Models of generated data that each release saved, with the lists that 0.2.1 gave."""
    shutil.unpack_archive(SAVED / "single" / "models.zip", folder := tmp_path_factory.mktemp("old"))
    return folder


@pytest.mark.parametrize(
    "name", ["1-plain", "1-blend", "1-ratings", "1-weights", "2-blend", "2-sequence"]
)
def test_a_released_model_gives_the_same_lists_and_updates_as_before(name, released, tmp_path):
    rs.load(released / name).save(tmp_path)
    rows = {"user": ["u1", "z"], "item": ["i45", "i1"], "time": [1_717_280_000] * 2}
    for loaded in map(rs.load, (released / name, tmp_path)):
        lists = loaded.recommend(["u1", "u2", "x"], [[], ["i0", "i40"], ["i2"]], k=5)
        assert_frame_equal(lists, pd.read_parquet(released / f"{name}.parquet"), rtol=1e-3)
    if name in ("1-plain", "2-blend", "2-sequence"):
        assert not loaded.update(rows).recommend("z")["fallback"].any()
    else:
        with pytest.raises(rs.SettingError, match="fit it once more"):
            loaded.update(rows)


def test_an_earlier_sequence_model_keeps_the_order_of_rows_with_one_time():
    data = rs.read({"user": ["u"] * 4, "item": list("cadb"), "time": [2, 1, 1, 1]})
    history = _with_row_order(data, True).histories(data.users, data.items)
    assert data.items.listed(history.items[history.order()]) == list("adbc")
    assert _with_row_order(data, False) is data
