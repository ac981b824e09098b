"""Buckets, globs and Delta tables."""

import gzip
import json

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from services import free_port

import recsmith as rs
from recsmith.runtime.buckets import S3Path
from recsmith.server.app import create_app

ROWS = pd.DataFrame({"user": ["007", "7", "7"], "item": ["NA", "b", "NA"]})
PAIRS = [("007", "NA"), ("7", "NA"), ("7", "b")]


@pytest.fixture(params=["disk", "bucket"])
def root(request, tmp_path):
    return tmp_path if request.param == "disk" else request.getfixturevalue("bucket")


def put(root, name, content):
    if not isinstance(root, S3Path):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(root / name)


def pairs(source, **options):
    frame = rs.read(source, **options).to_frame()
    return sorted(zip(frame["user"], frame["item"], strict=True))


def test_every_format_is_read_from_a_bucket(bucket, tmp_path):
    ROWS.to_excel(tmp_path / "a.xlsx", index=False)
    contents = {
        "a@b 100%.csv": ROWS.to_csv(index=False),
        "a.csv.gz": gzip.compress(ROWS.to_csv(index=False).encode()),
        "a.jsonl": ROWS.to_json(orient="records", lines=True),
        "a.xlsx": (tmp_path / "a.xlsx").read_bytes(),
        "a.parquet": ROWS.to_parquet(),
        "000000_0": ROWS.to_parquet(),
    }
    for name, content in contents.items():
        assert pairs(put(bucket, name, content)) == PAIRS, name
    assert pairs(f"{bucket}/a.parquet", sql="FROM log WHERE item = 'b'") == [("7", "b")]


def test_a_glob_of_text_files(root):
    put(root, "logs/1.csv", "user,item\n007,NA\n1,a,b\n")
    put(root, "logs/2.csv", "item;user\nb;7\nNA;7\n")
    put(root, "logs/3.csv", "")
    put(root, "logs/old/4.csv", "user,item\n9,z\n")
    put(root, "logs/._1.csv", b"\0")
    assert pairs(f"{root}/logs/*.csv") == pairs(f"{root}/log?/[12].csv") == PAIRS
    assert rs.read(f"{root}/logs/*.csv").report.rows == 4
    assert len(pairs(f"{root}/**/*.csv")) == 4
    put(root, "logs/5.csv", "sku,price\na,1\n")
    with pytest.raises(rs.DataError, match=r"5\.csv has the columns sku, price"):
        rs.read(f"{root}/logs/*.csv")
    with pytest.raises(rs.DataError, match="none matches"):
        rs.read(f"{root}/logs/*.tsv")


def test_a_file_may_have_a_wildcard_in_its_name(root):
    assert pairs(put(root, "log [1].csv", ROWS.to_csv(index=False))) == PAIRS


def test_parquet_parts_keep_the_columns_of_their_folders(root):
    for user, part in ROWS.groupby("user"):
        put(root, f"log/user={user}/a.parquet", part[["item"]].to_parquet(index=False))
    put(root, "log/_SUCCESS", "")
    assert pairs(f"{root}/log/") == pairs(f"{root}/log/*/*.parquet") == PAIRS
    assert pairs(f"{root}/log/user=0*") == PAIRS[:1]


def test_a_delta_table_gives_its_live_rows(root, tmp_path):
    table = tmp_path / "delta"
    write_deltalake(table, ROWS.assign(item="overwritten"), partition_by="user")
    write_deltalake(table, ROWS, mode="overwrite")
    write_deltalake(table, ROWS.assign(item="deleted"), mode="append")
    DeltaTable(table).delete("item = 'deleted'")
    for file in [each for each in table.rglob("*") if each.is_file()]:
        put(root, f"t/{file.relative_to(table)}", file.read_bytes())
    assert pairs(f"{root}/t") == PAIRS
    for part in ("t/user=7", "t/*/*.parquet", "t/user=7/*.parquet"):
        with pytest.raises(rs.DataError, match="Delta table"):
            rs.read(f"{root}/{part}")


@pytest.mark.parametrize(
    ("kind", "marker"), [("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/a")]
)
def test_other_table_formats_are_refused_by_name(root, kind, marker):
    put(root, f"t/{marker}", "{}")
    put(root, "t/data/day=1/a.parquet", ROWS.to_parquet())
    for part in ("", "t", "t/data", "t/data/day=1/*.parquet", "**/*.parquet"):
        with pytest.raises(rs.DataError, match=kind):
            rs.read(f"{root}/{part}")


def test_the_commands_work_in_a_bucket(bucket, log, cli, tmp_path):
    events = put(bucket, "log.csv", log.to_csv(index=False))
    new = put(bucket, "new.csv", log.tail(5).assign(user="new").to_csv(index=False))
    run, model = f"{bucket}/run", f"{bucket}/run/model"
    for arguments in (
        ["compare", events, "--models", "popular", "--trials", 1, "--folds", 1, "--out", run],
        ["rerun", run, "--out", run],
        ["fit", events, "--model", "ease", "--out", model],
        [
            "evaluate",
            put(bucket, "t.csv", "user,item,time\nu1,i2,2030-01-01\n"),
            "--model",
            model,
            "--repeats",
        ],
        ["update", model, new, "--out", model],
        ["recommend", model, "--user", "new", "--out", f"{bucket}/lists.jsonl"],
    ):
        outcome = cli(*arguments)
        assert outcome.code == 0, outcome.err
    listed = [json.loads(line) for line in (bucket / "lists.jsonl").read_bytes().splitlines()]
    assert [row["item"] for row in listed] == rs.load(model).recommend(["new"])["item"].tolist()
    assert {each.name for each in (bucket / "run").iterdir()} == {
        "model",
        "report.html",
        "results.json",
    }
    assert len((bucket / "run/model").iterdir()) == 2
    assert {each.name for each in tmp_path.iterdir()} <= {"cache"}


def test_an_upload_that_fails_leaves_the_earlier_model(bucket, data, monkeypatch):
    rs.fit(rs.Popular, data).save(place := f"{bucket}/model")
    before, upload, done = (bucket / "model").files(), S3Path.upload, []

    def breaking(self, source):
        if done:
            raise ConnectionResetError(104, "Connection reset")
        done.append(upload(self, source))

    monkeypatch.setattr(S3Path, "upload", breaking)
    with pytest.raises(rs.StoreError, match="Connection reset"):
        rs.fit(rs.EASE, data).save(place)
    assert rs.load(place).name == "popular" and (bucket / "model").files() == before


def test_a_change_does_not_undo_a_newer_model(bucket, data, log):
    rs.fit(rs.Popular, data).save(place := f"{bucket}/model")
    changed = rs.load(place).update(log.tail(3).assign(user="new"))
    rs.fit(rs.EASE, data).save(place)
    with pytest.raises(rs.StoreError, match="has been replaced"):
        changed.save(place)


def test_other_objects_are_not_taken_over(bucket, data):
    put(bucket, "photos/a.png", "x")
    with pytest.raises(rs.StoreError, match="not a recsmith model"):
        rs.fit(rs.Popular, data).save(f"{bucket}/photos")
    with pytest.raises(rs.StoreError, match="no bucket"):
        rs.fit(rs.Popular, data).save("s3://absent/model")
    with pytest.raises(rs.StoreError, match="no saved model at s3://"):
        rs.load(f"{bucket}/photos")


@pytest.mark.parametrize("url", ["s3://", "s3:///a", "s3://shop/../a", "s3://shop/a?regoin=x"])
def test_a_malformed_url_is_named(bucket, url):
    with pytest.raises(rs.SettingError, match="s3://"):
        rs.load(url)


def test_a_server_picks_up_a_model_from_a_bucket(bucket, data):
    rs.fit(rs.Popular, data).save(place := f"{bucket}/model")
    reloader = create_app(place).state.reloader
    rs.fit(rs.EASE, data).save(place)
    reloader.poll()
    assert reloader.served.model.name == "ease"


def test_an_unreachable_store_is_one_sentence_without_the_secret(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    for use, kind in ((rs.read, rs.DataError), (rs.load, rs.StoreError)):
        with pytest.raises(kind, match=r"^Cannot [^\n]*s3://key@shop/a [^\n]*\.$") as failure:
            use("s3://key:hush/word@shop/a")
        assert "hush" not in str(failure.value)
