"""Tables of items and users: their kinds, their encoding, and pretrained models."""

import numpy as np
import pandas as pd
import pytest
from samples import GROUPS, planted_items

import recsmith as rs
from recsmith.features import pretrained
from recsmith.features.table import Features
from recsmith.runtime.options import Run

N = range(60)
COLUMNS = {
    "title": ([f"Thing {n}" for n in N], "text"),
    "blurb": ([f"a fine thing; it comes in a box of {n} and lasts" for n in N], "text"),
    "genres": (["Film Noir|Drama" if n % 3 else "Comedy" for n in N], "tags"),
    "brand": ([["Acme Tools", "Bolt"][n % 2] for n in N], "category"),
    "price": ([f"${n}.50" if n % 9 else "" for n in N], "number"),
    "zip": ([f"{n % 4:05}" for n in N], "category"),
    "brand_id": ([str(n % 5) for n in N], "category"),
    "embedding": ([f"[{n}.5, -1.25, 3e-2]" for n in N], "vector"),
    "url": ([f"https://shop.example/{n}.jpg" for n in N], None),
    "barcode": ([f"X{n}Y" for n in N], None),
    "blank": ([""] * 60, None),
}


def encoded(table, log, **options):
    data = rs.read(log, items=table, **options)
    ids = data.catalogue.ids
    both = Features.learn(data.catalogue, ids, "item", Run()).encode(data.catalogue, ids, Run())
    return np.hstack((both.sparse.to_dense(), both.dense))[
        ids.find(table["item"] if hasattr(table, "columns") else planted_items()["item"])
    ]


def test_kinds_are_inferred_printed_and_overridden(log, tmp_path, caplog):
    table = pd.DataFrame(
        {"item": planted_items()["item"]} | {n: v for n, (v, _) in COLUMNS.items()}
    )
    table.to_csv(file := tmp_path / "items.csv", index=False)
    with caplog.at_level("INFO", "recsmith"):
        kinds = rs.read(log, items=file).catalogue.kinds
    assert kinds == {name: kind for name, (_, kind) in COLUMNS.items() if kind}
    assert "genres = tags" in caplog.text
    kinds = rs.read(log, items=file, kinds="Price=ignore,barcode=category").catalogue.kinds
    assert (kinds["barcode"], "price" in kinds) == ("category", False)
    with pytest.raises(rs.SettingError, match="did you mean 'number'"):
        rs.read(log, items=file, kinds={"price": "numbers"})
    with pytest.raises(rs.DataError, match="no column 'cost'"):
        rs.read(log, items=file, kinds={"cost": "number"})


def test_a_file_and_a_frame_give_the_same_features(log, tmp_path):
    table = planted_items().assign(
        tags=[[f"t{n % 3}", "all"] for n in N], vector=[[n / 7, 1.5, n % 2 / 2] for n in N]
    )
    flat = table.assign(tags=table["tags"].str.join("|"))
    flat.to_csv(tmp_path / "items.csv", index=False, sep=";", decimal=",")
    np.testing.assert_allclose(encoded(tmp_path / "items.csv", log), encoded(table, log), atol=1e-6)


def test_text_is_tf_idf(log):
    texts = ["Red red hat", "red SHOE!", "blue shoe", "lonely", None, "帽子", "帽"]
    found = encoded(pd.DataFrame({"item": [f"i{n}" for n in range(7)], "title": texts}), log)
    expected = np.array(
        [[1 + np.log(2), 0, 0], [1, 1, 0], [0, 1, 0], [0] * 3, [0] * 3, [0, 0, 1], [0, 0, 1]]
    )
    expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-9)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-6)


def test_numbers_that_are_near_are_alike_whatever_the_outlier(log):
    price = [np.nan, *range(1, 59), 1e12]
    found = encoded(planted_items()[["item"]].assign(price=price), log)
    assert not found[0].any()
    assert found[10] @ found[11] > 0.9 > 0.01 > found[10] @ found[50]


@pytest.mark.parametrize(
    ("vector", "cause"), [([1.0], "have 1 and 2"), ([np.inf, 1.0], "NaN or infinity")]
)
def test_bad_vectors_are_named(log, vector, cause):
    with pytest.raises(rs.DataError, match=cause):
        encoded(planted_items().assign(v=[vector] + [[1.0, 2.0]] * 59), log)


def test_content_knn_is_its_formula(log):
    table = planted_items().assign(v=list(np.random.default_rng(0).normal(size=(60, 3))))
    features = encoded(table, log).astype(float)
    cosines = np.maximum(features @ features.T - np.eye(60), 0)
    cosines[cosines < np.sort(cosines)[:, [-7]]] = 0
    found = rs.fit(rs.ContentKNN(neighbours=7), rs.read(log, items=table)).item_item()
    np.testing.assert_allclose(found.loc[table["item"], table["item"]], cosines, atol=1e-5)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Downloads a model, and keeps encodings in a folder of this test's own."""
    monkeypatch.setattr(pretrained, "user_cache_path", lambda *_, **__: tmp_path)

    def download(name):
        from huggingface_hub import snapshot_download

        try:
            return snapshot_download(
                name, allow_patterns=["*.json", "model.safetensors", "vocab.txt"]
            )
        except Exception as error:
            pytest.skip(f"needs {name} from Hugging Face ({type(error).__name__})")

    return download


def test_a_pretrained_text_model_knows_synonyms_and_encodes_once(log, hub, monkeypatch):
    hub(name := "sentence-transformers/all-MiniLM-L6-v2")
    titles = ["puppy food", "kibble for dogs", "violin strings", "cello bow"]
    data = rs.read(log, items={"item": ["i0", "i1", "i2", "i3"], "title": titles}, text_model=name)
    assert rs.fit(rs.ContentKNN, data).similar(["i0", "i2"], k=1)["item"].tolist() == ["i1", "i3"]
    monkeypatch.setattr(pretrained, "_encoder", None)
    assert rs.fit(rs.ContentKNN, data).similar(["i0"], k=1)["item"].tolist() == ["i1"]


def test_images_go_through_a_vision_model_and_a_broken_one_is_named(log, hub, tmp_path):
    from PIL import Image

    folder = hub("facebook/dinov2-small")
    y, x = np.indices((64, 64))
    for n in range(8):
        stripes = [x, y, x + y, np.hypot(x - 32, y - 32)][n % GROUPS] // (5 + n // GROUPS) % 2
        Image.fromarray((255 * stripes).astype(np.uint8)).save(tmp_path / f"{n}.png")
    table = pd.DataFrame(
        {"item": [f"i{n}" for n in range(8)], "photo": [f"{n}.png" for n in range(8)]}
    )
    table.to_csv(file := tmp_path / "items.csv", index=False)
    similar = rs.fit(rs.ContentKNN, rs.read(log, items=file, image_model=folder)).similar(
        ["i2", "i3"], k=1
    )
    assert similar["item"].tolist() == ["i6", "i7"]
    (tmp_path / "5.png").write_bytes(b"not a picture")
    with pytest.raises(rs.DataError, match=r"5\.png"):
        rs.fit(rs.ContentKNN, rs.read(log, items=file, image_model=folder))


def test_a_total_or_a_remark_below_the_table_is_no_item(log, tmp_path):
    text = planted_items().to_csv(index=False) + "Total,,,999\nExported on Monday\n"
    (tmp_path / "items.csv").write_text(text)
    assert len(rs.fit(rs.ContentKNN, rs.read(log, items=tmp_path / "items.csv")).items) == 60


def test_typed_columns_keep_their_meaning(log, tmp_path):
    table = planted_items()[["item"]].assign(
        size=pd.Categorical([n % 3 for n in N]),
        colour=pd.Categorical(["red", "blue"] * 30),
        new=[n < 9 for n in N],
        listed=pd.date_range("2024-01-01", periods=60),
        stock=pd.array([None, *range(59)], "Int64"),
    )
    data = rs.read(log, items=table)
    assert list(data.catalogue.kinds.values()) == [
        "category",
        "category",
        "category",
        "number",
        "number",
    ]
    rs.fit(rs.ContentKNN, data).save(tmp_path / "model")
    added = rs.load(tmp_path / "model").add_items(table[30:31].assign(item="twin"))
    assert added.similar("twin", k=1)["item"].tolist() == ["i30"]
    table[30:31].assign(item="twin").to_csv(tmp_path / "new.csv", index=False)
    added = rs.load(tmp_path / "model").add_items(tmp_path / "new.csv")
    assert added.similar("twin", k=1)["score"].item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("family", ["ViTForImageClassification", "CLIPModel"])
def test_a_vision_model_gives_the_same_vector_at_each_load(family, tmp_path, monkeypatch):
    import transformers
    from PIL import Image

    tiny = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    tiny["num_attention_heads"] = 2
    if family == "CLIPModel":
        config = transformers.CLIPConfig(text_config=tiny, vision_config=tiny)
        transformers.CLIPImageProcessor().save_pretrained(tmp_path)
    else:
        config = transformers.ViTConfig(**tiny)
        transformers.ViTImageProcessor().save_pretrained(tmp_path)
    getattr(transformers, family)(config).save_pretrained(tmp_path)
    paths = [str(tmp_path / f"{colour}.png") for colour in ("red", "blue")]
    for path, colour in zip(paths, ("red", "blue"), strict=True):
        Image.new("RGB", (40, 40), colour).save(path)
    first, second = (pretrained._image_encoder(str(tmp_path), "cpu")(paths) for _ in range(2))
    assert np.array_equal(first, second)
    assert not np.allclose(*first)


@pytest.mark.parametrize("model", [rs.ContentKNN(), rs.TwoTower(epochs=1)], ids=lambda m: m.name)
def test_the_device_reaches_the_encoder(log, model, hub, monkeypatch):
    asked = []

    def encode(device, job, work):
        asked.append(device)
        return np.random.default_rng(0).random((len(work.args[0]), 4))

    monkeypatch.setattr(pretrained, "run_on_device", encode)
    fitted = rs.fit(model, rs.read(log, items=planted_items(), text_model="any"), device="cpu")
    fitted.add_items({"item": ["new", "i1"], "title": ["One", "Another"]}, device="cpu")
    assert asked == ["cpu"] * 3
