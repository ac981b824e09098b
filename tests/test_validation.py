"""Saved models whose checksums are right and whose arrays do not fit together."""

import json
from dataclasses import replace

import numpy as np
import pytest
from samples import planted_items, planted_log, quick
from xxhash import xxh3_64_hexdigest

import recsmith as rs

ITEMS = planted_items(66)
PEOPLE = {"user": [f"u{n}" for n in range(250)], "town": ["ab"[n % 2] for n in range(250)]}


@pytest.fixture(scope="module")
def described(log):
    return rs.read(log, items=ITEMS[:63], users=PEOPLE)


def brief(kind):
    model = quick(kind)
    return replace(model, epochs=1) if "epochs" in model.settings else model


def grown(model):
    return model.add_items(ITEMS).add_users({"user": ["new"], "town": ["a"]})


def arrays_in(node, place=""):
    """The nodes of the manifest that stand for a NumPy array, with the fields that lead there."""
    if isinstance(node, dict) and str(node.get("file")).endswith(".npy"):
        yield place, node
    elif isinstance(node, dict | list):
        for key, each in node.items() if isinstance(node, dict) else enumerate(node):
            yield from arrays_in(each, place if key == "fields" else f"{place}.{key}")


def forgeries(array):
    yield array[None]
    yield array.astype(np.complex64)
    if array.size:
        yield np.concatenate([array] * 3 + [array[:1]] * 9)
    if array.ndim == 2 and array.size:
        yield array[:, 1:]
    if array.dtype.kind == "i" and array.size:
        for at in (0, len(array) // 2, -1):
            for value in (-1, 10**6):
                forged = array.copy()
                forged[at] = value
                yield forged


def write_manifest(folder, manifest):
    body = {key: manifest[key] for key in ("arrays", "content")}
    checksum = xxh3_64_hexdigest(json.dumps(body, sort_keys=True).encode())
    (folder / "model.json").write_text(json.dumps(manifest | {"checksum": checksum}))


MAKERS = {
    "blend": lambda data: rs.Blend(
        members=[rs.EASE(trend=0.5), rs.UserKNN(), rs.ContentKNN(), rs.Popular(), brief(rs.IALS)],
        weights=[0.2] * 5,
    ),
    "cdae": lambda data: brief(rs.CDAE),
    "mult-vae": lambda data: brief(rs.MultVAE),
    "two-tower": lambda data: brief(rs.TwoTower),
}


@pytest.mark.parametrize("name", [*MAKERS, "few users"])
def test_every_forged_array_is_refused(name, described, tmp_path):
    if name in MAKERS:
        grown(rs.fit(MAKERS[name](described), described)).save(tmp_path)
    else:
        rs.fit(rs.EASE(), planted_log(users=8, items=400)).save(tmp_path)
    manifest = json.loads((tmp_path / "model.json").read_text())
    arrays, accepted = tmp_path / manifest["arrays"], []
    for place, node in arrays_in(manifest["content"]):
        if place.startswith(".state") or place.endswith(".learnt"):  # no kernel reads these
            continue
        true = dict(node)
        for forged in forgeries(np.load(arrays / true["file"])):
            (path := arrays / "forged.npy").unlink(missing_ok=True)
            np.save(path, forged)
            node.update(file=path.name, checksum=xxh3_64_hexdigest(path.read_bytes()))
            write_manifest(tmp_path, manifest)
            try:
                rs.load(tmp_path)
                accepted.append((place, forged.shape))
            except rs.StoreError as error:
                assert "is damaged" in str(error)
        node.update(true)
    assert accepted == []
    write_manifest(tmp_path, manifest)
    rs.load(tmp_path)


@pytest.mark.parametrize("width", [59, 61, -1, 1.5, None, "60"])
def test_a_forged_width_is_refused(width, log, tmp_path):
    rs.fit(rs.ItemKNN(), log).save(tmp_path)
    manifest = json.loads((tmp_path / "model.json").read_text())
    node = manifest["content"]
    for field in ("ranker", "scorer", "weights"):
        node = node["fields"][field]
    node["fields"]["width"] = width
    write_manifest(tmp_path, manifest)
    with pytest.raises(rs.StoreError, match="is damaged"):
        rs.load(tmp_path)


@pytest.mark.parametrize("name", [*rs.MODELS, "blend of towers"])
def test_every_true_model_loads_also_when_grown_or_updated(name, described, tmp_path):
    if name in rs.MODELS:
        settings = brief(rs.MODELS[name])
    else:
        settings = rs.Blend(members=[brief(rs.TwoTower), rs.EASE()], weights=[0.5, 0.5])
    model = rs.fit(settings, described, repeats=name == "buy-again")
    later = {"user": ["u1", "other"], "item": ["i64", "novel"], "time": [1_710_000_000] * 2}
    larger = grown(model)
    for each in (model, larger, larger.update(later)):
        each.save(tmp_path)
        assert len(rs.load(tmp_path).recommend("u1")) == 10
