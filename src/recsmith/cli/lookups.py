"""The commands that fit nothing: what a log holds, which models there are, and sample data."""

import json
import shlex
from dataclasses import asdict
from typing import Annotated

import typer

import recsmith as rs
from recsmith.cli.options import (
    File,
    Json,
    Threads,
)
from recsmith.io.options import ReadOptions
from recsmith.runtime.options import log


def inspect(
    file: File, *, threads: Threads = None, as_json: Json = False, reading: ReadOptions
) -> None:
    """What is in a log, and what is wrong with it."""
    from recsmith.cli import output
    from recsmith.runtime.terminal import printable

    log.disabled = True  # the findings say it all
    try:
        found = rs.inspect(file, threads=threads, **vars(reading))
    finally:
        log.disabled = False
    command = shlex.join(["recsmith", "compare", str(file), *reading.as_flags(), "--out", "run"])
    if as_json:
        output.print_json({**asdict(found), "command": command})
        return
    print("\n".join(map(printable, str(found).split("\n"))) + f"\n\nNext: {command}")
    if found.has_many_repeats:
        print(
            "That recommends items new to each user. Add --repeats to include those "
            "they had before."
        )


def models(
    name: Annotated[str | None, typer.Argument(help="A model.")] = None, *, as_json: Json = False
) -> None:
    """The models, or one model's settings and search ranges."""
    from recsmith.models.registry import MODELS, describe, model_class
    from recsmith.models.settings import spell
    from recsmith.runtime.terminal import aligned

    if name is None:
        listed = [describe(model) for model in MODELS.values()]
        rows = [["model", "what it is"], *([each["name"], each["summary"]] for each in listed)]
        print(json.dumps(listed, indent=1) if as_json else aligned(rows))
        return
    found = describe(model_class(name))
    rows = [
        [n, spell(s["default"]), s["search"] or "", s["meaning"]]
        for n, s in found["settings"].items()
    ]
    table = aligned([["setting", "default", "searched", "meaning"], *rows])
    print(
        json.dumps(found, indent=1)
        if as_json
        else f"{found['name']}: {found['summary']}\n\n{table}"
    )


def movielens(
    name: Annotated[
        str, typer.Argument(help="100k, 1m, 10m, 20m, 25m, 32m, latest-small or latest.")
    ],
) -> None:
    """Download a MovieLens set once. Prints the paths of its ratings and titles."""
    from recsmith.io.datasets import download_movielens

    print(*download_movielens(name), sep="\n")
