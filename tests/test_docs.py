"""The examples run, and the generated page is current."""

import re
import subprocess
import sys
from pathlib import Path

import recsmith as rs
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


def test_the_linear_autoencoder_starts_to_overfit(tmp_path):
    output = run_example("linear_autoencoder_rank.py", tmp_path, "--ranks", "2", "16", "256")
    errors, ndcgs = zip(*re.findall(r"error (\S+), .* (\S+)", output), strict=True)
    assert list(errors) == sorted(errors, reverse=True)
    assert ndcgs[1] == max(ndcgs)
    assert (tmp_path / "rank.png").exists()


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
