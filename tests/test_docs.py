"""The examples run, and the generated page is current."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from samples import planted_items, quick, run_offline
from typer.main import get_command

import recsmith as rs
from recsmith.cli.main import app
from recsmith.models.registry import describe
from recsmith.models.settings import spell

ROOT = Path(__file__).parent.parent


def run_example(name, folder, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_network_of_ones_own_is_compared_with_the_baselines_and_loads_without_its_class(tmp_path):
    output = run_example("own_network.py", tmp_path)
    assert all(name in output for name in ("my-model", "ease", "popular"))
    assert len(rs.load(tmp_path / "my-model").recommend(["C0001"])) == 10


def test_a_closed_form_model_takes_under_30_lines_and_loads_without_its_class(tmp_path):
    assert "ridge" in run_example("own_model.py", tmp_path)
    assert len((ROOT / "examples" / "own_model.py").read_text().splitlines()) < 30
    assert len(rs.load(tmp_path / "ridge").recommend(["C0001"])) == 10


def test_a_model_of_implicit_is_compared(tmp_path):
    pytest.importorskip("implicit")
    assert re.search(r"als-16 +0\.\d+ +0\.\d+", run_example("enter_implicit.py", tmp_path))


def public_functions():
    classes = rs.Recommender, *rs.Recommender.__bases__, rs.Verdict
    methods = [pair for each in classes for pair in vars(each).items()]
    found = [getattr(rs, name) for name in rs.__all__] + [rs.split.auto, *rs.split.KINDS.values()]
    found += [each for name, each in methods if not name.startswith("_") and name != "with_refit"]
    return filter(inspect.isfunction, found)


def test_public_functions_document_their_parameters_and_result_with_an_example():
    for function in public_functions():
        signature, text = inspect.signature(function), function.__doc__
        assert ">>>" in text, function
        assert all(f"{n}:" in text for n in signature.parameters if n != "self"), function
        assert signature.return_annotation is None or re.search("Returns:|Yields:", text), function


def test_the_linear_autoencoder_starts_to_overfit(tmp_path):
    output = run_example("linear_autoencoder_rank.py", tmp_path, "--ranks", "2", "16", "256")
    errors, ndcgs = zip(*re.findall(r"error (\S+), .* (\S+)", output), strict=True)
    assert list(errors) == sorted(errors, reverse=True)
    assert ndcgs[1] == max(ndcgs)
    assert (tmp_path / "rank.png").exists()


@pytest.fixture
def manual(tmp_path, monkeypatch, log):
    """A folder with the files that the manual's examples name, and searches made short."""
    monkeypatch.chdir(tmp_path)
    names = {"i1": "a", "i5": "b", "i9": "c"}
    log.replace(names).to_csv("events.csv", index=False)
    log.replace(names).tail(9).assign(user="newcomer").to_csv("new.csv", index=False)
    planted_items().replace({"item": names}).to_csv("products.csv", index=False)
    log[["user"]].drop_duplicates().assign(region="north").to_csv("customers.csv", index=False)
    compare, tune = rs.compare, rs.tune
    monkeypatch.setattr(rs, "compare", lambda data, **_: compare(data, "popular,ease", trials=1))
    monkeypatch.setattr(rs, "tune", lambda model, data, **_: tune(model, data, 2))
    data = rs.read("events.csv", items="products.csv")
    rs.fit(rs.EASE, data).save("run/model")
    rec, linear = rs.fit(quick(rs.MultVAE), data), rs.fit(rs.EASE, data)
    return {"rs": rs, "data": data, "split": rs.split.auto(data), "rec": rec, "linear": linear}


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_the_manuals_python_runs(page, manual):
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, manual)
    assert len(manual["rec"].recommend(["u1"])) == 10


def test_the_manuals_links_and_flags_exist():
    for page in PAGES:
        text = page.read_text()
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            linked = page.parent / target if target else page
            headings = re.findall(r"^#+ (.*)", linked.read_text() if anchor else "", re.MULTILINE)
            assert linked.exists(), target
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ]
        for name, rest in re.findall(
            r"^recsmith (\w+)(.*)", "".join(text.split("```")[1::2]), re.MULTILINE
        ):
            known = {flag for each in get_command(app).commands[name].params for flag in each.opts}
            assert set(re.findall(r" (--[\w-]+)", rest)) <= known


def test_the_notebook_runs(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", 4)
    nbclient.NotebookClient(
        notebook, timeout=200, resources={"metadata": {"path": tmp_path}}
    ).execute()
    shown = [
        output.get("data", {}).get("text/html", "")
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    ]
    assert any("Ship " in each for each in shown)


def test_the_movielens_example_runs(log, tmp_path):
    log.assign(rating=5).to_csv(tmp_path / "ratings.csv", index=False)
    output = run_offline(
        ROOT / "examples" / "cdae_movielens.py", tmp_path, "ratings.csv", "3", "6"
    ).stdout
    assert all(each in output for each in ("gini_diversity", "popular", "mattered"))
    assert len(list(tmp_path.glob(".cometml-runs/*.zip"))) == 4


def settings_page():
    def table(settings):
        rows = (
            f"| `{n}` | {spell(s['default'])} | {s['search'] or ''} | {s['meaning']} |\n"
            for n, s in settings.items()
        )
        return "| Setting | Default | Searched | Meaning |\n|---|---|---|---|\n" + "".join(rows)

    common = describe(rs.BuyAgain)["settings"]  # it has none of its own
    page = (
        "# Settings\n\nGenerated from the models by `python tests/test_docs.py`; "
        f"`recsmith models NAME` prints the same.\n\n## Every model\n\n{table(common)}"
    )
    for model in map(describe, rs.MODELS.values()):
        own = {name: value for name, value in model["settings"].items() if name not in common}
        page += f"\n## `{model['name']}`: `rs.{model['class']}`\n\n{model['summary']}\n"
        page += f"\n{table(own)}" if own else ""
    return page


def test_the_settings_page_is_current():
    assert (ROOT / "docs" / "settings.md").read_text() == settings_page()


if __name__ == "__main__":
    (ROOT / "docs" / "settings.md").write_text(settings_page())
