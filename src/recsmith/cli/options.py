"""The options that several commands take, each declared once."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand
from typer.models import OptionInfo

from recsmith.cli.rules import RuleFlags
from recsmith.errors import SettingError
from recsmith.io.options import ReadOptions
from recsmith.runtime.files import locate
from recsmith.runtime.options import Run, option
from recsmith.runtime.urls import is_url


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    split: str = option(
        "auto",
        "by-time, next-event, last-basket, leave-last, holdout, by-user or cold-items; auto "
        "chooses from the shape of the log, and says why.",
    )
    test_share: float | None = option(None, "The share that the split holds out.")
    test_from: str | None = option(None, "Hold out the events from this time on.")
    test: Path | None = option(None, "A file of test events; FILE is then for training.")
    candidates: Path | None = option(
        None, "With --test: users and the items to rank beside their test items."
    )


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    budget: str | None = option(None, "A time limit, as 90s, 5m or 1h.")
    trials: int | None = option(None, "Trials a model; in tune, 30 by default.")
    metric: str | None = option(
        None,
        "What to maximise: ndcg (the default), recall, capped_recall, precision, hit_rate, mrr, "
        "map or value; at the largest --k, or as recall@10.",
    )
    value_col: str | None = option(
        None, "The price or margin column of --items by which the metric value weighs hits."
    )
    range: list[str] | None = option(
        None, "Search l2=10:500 or l2=10,50; in compare, ease.l2=10:500. Repeat for more."
    )
    grid: list[str] | None = option(
        None, "Try every combination of these, as hidden=50,100. Repeat for more."
    )
    track: list[str] | None = option(
        None, "Record every trial: mlflow, comet (an archive) or comet-online."
    )


File = Annotated[
    Path,
    typer.Argument(
        help="The log: CSV and the like, Parquet, xlsx, JSON Lines, a Delta table or a quoted "
        "glob. Also a URL: s3://, postgresql:// or sqlite:///.",
        show_default=False,
    ),
]
Saved = Annotated[Path, typer.Argument(help="A saved model, here or in s3://.", show_default=False)]
ModelName = Annotated[str, typer.Option("--model", help="As `recsmith models` lists them.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", help="A setting, as l2=500. Repeat for more.")
]
Cutoffs = Annotated[
    list[str] | None,
    typer.Option(
        "--k", help="List lengths, as 10,20 (the default). --metric is taken at the largest."
    ),
]
Repeats = Annotated[
    bool, typer.Option("--repeats", help="Items already had may be recommended, and count as hits.")
]
Threads = Annotated[int | None, typer.Option(help="CPU threads; all by default.")]
TableName = Annotated[
    str | None, typer.Option("--table", help="The table to replace, where --out is a database.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

PANELS = {
    SearchOptions: "Search",
    ReadOptions: "Data",
    SplitOptions: "Split",
    RuleFlags: "Rules",
    Run: "Run",
}
# Where the command line takes less than Python does.
AS_FLAG = {
    Any: list[Path] | None,
    Sequence[str] | str | None: list[str] | None,
    Mapping[str, str] | str | None: str | None,
    Mapping[str, float] | str | None: str | None,
}
# Typer would make the path s3:/bucket of a URL, so it is shown these as text.
PATHS_AS_TEXT: dict[Any, Any] = {
    Path: str,
    Path | None: str | None,
    list[Path] | None: list[str] | None,
}
FLAG_NAMES = {"day_first": "--day-first/--month-first"}


class GroupedHelp(TyperCommand):
    """Plain help, with the flags under the titles of their groups."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuses two paths or texts for an option of one, where Click would drop the first."""
        probe = copy(self)
        probe.params = [copy(each) for each in self.params]
        declared = inspect.signature(self.callback).parameters if self.callback else {}
        texts = {name for name, each in declared.items() if _is_text_option(each)}
        single = [each for each in probe.params if each.name in texts]
        for each in single:
            each.multiple = True
        given, extra, _ = probe.make_parser(ctx).parse_args(list(args))
        if urls := [each for each in extra if is_url(each)]:  # Click would print its password
            raise SettingError(f"{locate(urls[0])} is one argument too many; name its option.")
        for each in single:
            if isinstance(values := given.get(each.name or ""), list) and len(set(values)) > 1:
                raise SettingError(f"{each.opts[0]} is given more than once; it takes one value.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            title = getattr(each, "rich_help_panel", None) or f"{each.param_type_name.title()}s"
            if record := each.get_help_record(ctx):
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _is_text_option(parameter: inspect.Parameter) -> bool:
    kind, *notes = get_args(parameter.annotation) or [None]
    is_option = any(isinstance(note, OptionInfo) for note in notes)
    return is_option and kind in (str, Path, str | None, Path | None)


def expanding(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter as a flag for each of its fields.

    A `Path` may be given as a URL, which the command then gets as `locate` returns it.
    The whole command keeps to its `--threads`.
    """
    signature = inspect.signature(command)
    groups: dict[str, Any] = {
        name: p.annotation for name, p in signature.parameters.items() if is_dataclass(p.annotation)
    }
    own = [p for name, p in signature.parameters.items() if name not in groups]
    flags = [_flag(each, PANELS[group]) for group in groups.values() for each in fields(group)]
    paths = [p.name for p in [*own, *flags] if _kind(p) in PATHS_AS_TEXT]
    shown = [_as_text(p) if p.name in paths else p for p in [*own, *flags]]

    @wraps(command)
    def run(**values: Any) -> None:
        from recsmith.runtime.threads import limit_blas

        values |= {name: _located(values[name]) for name in paths}
        threads = values.get("threads")
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        with limit_blas(threads):
            command(**values)

    run.__signature__ = signature.replace(parameters=shown)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in shown}
    return run


def _kind(parameter: inspect.Parameter) -> Any:
    return next(iter(get_args(parameter.annotation)), None)


def _as_text(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, note = get_args(parameter.annotation)
    if isinstance(note := copy(note), OptionInfo):
        note.metavar = note.metavar or "<path>"
    return parameter.replace(annotation=Annotated[PATHS_AS_TEXT[kind], note])


def _located(given: Any) -> Any:
    if isinstance(given, list):
        return [*map(_located, given)]
    return locate(given) if is_url(given) else None if given is None else Path(given)


def _flag(declared: Any, panel: str) -> inspect.Parameter:
    names = [FLAG_NAMES[declared.name]] if declared.name in FLAG_NAMES else []
    option = typer.Option(*names, help=declared.metadata["help"], rich_help_panel=panel)
    annotation = Annotated[AS_FLAG.get(declared.type, declared.type), option]  # type: ignore[valid-type]
    return inspect.Parameter(
        declared.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=declared.default,
        annotation=annotation,
    )


def parse_cutoffs(texts: list[str] | None) -> dict[str, Any]:
    """As the keyword argument `k`, if given."""
    try:
        return {"k": [int(part) for text in texts for part in text.split(",")]} if texts else {}
    except ValueError:
        raise SettingError(
            f"--k takes whole numbers, as 10,20, not {','.join(texts or [])!r}."
        ) from None
