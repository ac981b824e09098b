"""From a command's arguments to data, splits and models."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

from recsmith import split as splits
from recsmith.cli.options import SearchOptions, SplitOptions
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.errors import SettingError, suggest
from recsmith.io.options import ReadOptions
from recsmith.io.read import read_with
from recsmith.models.base import Model
from recsmith.models.registry import model_class, parse_settings
from recsmith.runtime.files import describe_source, is_database, locate
from recsmith.runtime.options import Run, log
from recsmith.runtime.urls import is_url

PROTOCOLS = ("auto", *(name.replace("_", "-") for name in splits.KINDS if name != "given"))
WITHOUT_SHARE = ("leave-last", "last-basket")


def load_model(name: str, assignments: list[str] | None) -> Model:
    kind = model_class(name)
    return kind(**parse_settings(kind, assignments or []))


def search_arguments(search: SearchOptions, model: str | None = None) -> dict[str, Any]:
    """The keywords of `tune` for a `model`, or else those of `compare`."""
    track = [name for each in search.track or () for name in each.split(",")]
    ranges = {
        "ranges": _ranges(search.range, model),
        "grid": _ranges(search.grid, model, spans=False),
    }
    plain = {name: getattr(search, name) for name in ("budget", "trials", "metric", "value_col")}
    return {**plain, "track": track, **ranges}


def _ranges(texts: list[str] | None, model: str | None, spans: bool = True) -> dict[str, Any]:
    by_model: dict[str, Any] = {}
    for text in texts or ():
        head, _, values = text.partition("=")
        owner, _, name = head.rpartition(".")
        if not (values and (owner or model)):
            raise SettingError(
                f"Cannot read {text!r}; write it as {'' if model else 'ease.'}l2=10,100."
            )
        kind, is_span = model_class(owner or str(model)), spans and ":" in values
        parsed = [
            parse_settings(kind, [f"{name}={each}"]).popitem()
            for each in values.split(":" if is_span else ",")
        ]
        found = [value for _, value in parsed]
        by_model.setdefault(model or kind.name, {})[parsed[0][0]] = (
            tuple(found) if is_span else found
        )
    return by_model.get(model, {}) if model else by_model


def named_files(texts: list[str] | None) -> dict[str, str]:
    """Each is name=FILE, or a file that is named by its stem, or a URL by its table."""
    files: dict[str, str] = {}
    for text in texts or ():
        given, _, file = text.partition("=")
        if is_url(text) or Path(text).exists():
            given, file = "", text
        elif not is_url(file):
            given, _, file = text.rpartition("=")
        place = locate(file)
        usual = (place.get("table") or Path(place.path).stem) if is_url(file) else place.stem
        name = given or usual
        if locate(files.setdefault(name, file)) != place:
            raise SettingError(f"Two --lists are named {name!r}; name each, as --lists a=FILE.")
    return files


def load_data(file: Path, reading: ReadOptions, threads: int | None) -> Interactions:
    data = read_with(file, reading, threads=threads)
    log.info("Data: %s.", data.summary())
    return data


def load_split(file: Path, reading: ReadOptions, options: SplitOptions, run: Run) -> Split:
    split = _split(file, reading, options, run)
    log.info("Held out: %s (%s events).", split.protocol, f"{len(split.test):,}")
    return split


def load_for_compare(
    file: Path, reading: ReadOptions, options: SplitOptions, run: Run
) -> Split | Interactions:
    """With no split asked for, `compare` chooses one, and its folds."""
    if options == SplitOptions():
        return load_data(file, reading, run.threads)
    return _split(file, reading, options, run)


def _split(file: Path, reading: ReadOptions, options: SplitOptions, run: Run) -> Split:
    protocol = _protocol(options)
    data = load_data(file, reading, run.threads)
    share = {} if options.test_share is None else {"test_share": options.test_share}
    if options.test is not None:
        split = _given(data, reading, options, run)
        log.info("%s", split.reason)
    elif options.test_from is not None:
        split = splits.by_time(data, at=options.test_from)
    else:
        kind: Callable[..., Split] = splits.KINDS.get(protocol.replace("-", "_"), splits.auto)
        seed = {"seed": run.seed} if "seed" in signature(kind).parameters else {}
        split = kind(data, **share, **seed)
    return split


def _protocol(options: SplitOptions) -> str:
    word = options.split.lower().replace("_", "-")
    protocol = next((known for known in PROTOCOLS if known in (word, f"by-{word}")), None)
    if protocol is None:
        raise SettingError(f"There is no split {options.split!r}; {suggest(word, PROTOCOLS)}")
    cuts = options.test_share is not None or options.test_from is not None
    if options.test is not None and (cuts or protocol != "auto"):
        raise SettingError(
            "--test is a split already; leave out --split, --test-share and --test-from."
        )
    if options.candidates is not None and options.test is None:
        raise SettingError("--candidates belongs to a given test set; add --test.")
    if options.test_from is not None and protocol not in ("auto", "by-time"):
        raise SettingError(f"--test-from is for a split by time; leave out --split {protocol}.")
    if options.test_share is not None and (protocol in WITHOUT_SHARE or options.test_from):
        raise SettingError("That split has no share to set; leave out --test-share.")
    return protocol


def _given(train: Interactions, reading: ReadOptions, options: SplitOptions, run: Run) -> Split:
    if is_database(options.test) and describe_source(options.test) == train.report.source:
        raise SettingError("--test names the rows of the log; add ?table=NAME to its URL.")
    # The test file is read like the training file, and is not thinned by its own counts.
    alike = replace(reading, min_per_user=0, min_per_item=0, items=None, users=None, kinds=None)
    test = read_with(options.test, alike, train.report, run.threads)
    candidates = options.candidates and read_with(
        options.candidates,
        ReadOptions(user_col=reading.user_col, item_col=reading.item_col),
        train.report,
        run.threads,
    )
    return splits.given(train, test, candidates=candidates, seed=run.seed)
