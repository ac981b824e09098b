"""The rules of a list as flags, and as a TOML file."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from recsmith.errors import SettingError, first_line
from recsmith.runtime.files import as_path
from recsmith.runtime.options import option
from recsmith.runtime.urls import is_url
from recsmith.scoring.rules import RULE_HELP, RULE_NAMES, Rules

RulesFile = Annotated[
    Path | None,
    typer.Option("--rules", help="A TOML file of rules for the lists, saved with the model."),
]
Together = Annotated[
    bool, typer.Option(help="Also fit what goes together in a basket, if the log has baskets.")
]
LIST_FILE = "A file with a column of items, and one of users if the lists differ by user."


def _flag(rule: str, more: str = "") -> Any:
    return option(None, f"{RULE_HELP[rule]} {more}".strip())


@dataclass(frozen=True, kw_only=True)
class RuleFlags:
    allow: Path | None = _flag("allow", LIST_FILE)
    exclude: Path | None = _flag("exclude", "A file like --allow.")
    where: list[str] | None = _flag("where", "Repeat for more.")
    cap: list[str] | None = _flag("cap", "Write it as brand=2.")
    boost: list[str] | None = _flag("boost", "Write it as 'margin>0.3=1.5'.")
    diversity: float | None = _flag("diversity")
    repeats: bool | None = _flag("repeats")
    only_repeats: bool | None = option(None, "List nothing but items already had.")
    not_within_days: float | None = _flag("not_within_days")
    new_items: int | None = _flag("new_items")

    def given(self, of_users: bool = False) -> dict[str, Any]:
        """As keyword arguments. With `of_users`, the files list users."""
        if self.only_repeats and self.repeats is False:
            raise SettingError("--only-repeats and --no-repeats leave nothing; give one of them.")
        rules = {name: getattr(self, name) for name in RULE_NAMES} | {
            "allow": self.allow and _listed(self.allow, of_users),
            "exclude": self.exclude and _listed(self.exclude, of_users),
            "cap": _numbers(self.cap, int, "--cap as a column and a whole number, such as brand=2"),
            "boost": _numbers(
                self.boost, float, "--boost as a condition and a factor, such as 'margin>0.3=1.5'"
            ),
            "repeats": "only" if self.only_repeats else self.repeats,
        }
        return {name: rule for name, rule in rules.items() if rule is not None}


def read_rules(file: Path | None) -> Rules:
    """`allow` and `exclude` may name a file, which is looked for beside this one."""
    if file is None:
        return Rules()
    try:
        rules = tomllib.loads(as_path(file).read_bytes().decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingError(
            f"Cannot read the rules in {file} ({first_line(error)}); write them as TOML, such as "
            'where = "stock>0".'
        ) from error
    for name in ("allow", "exclude"):
        if isinstance(rules.get(name), str):
            rules[name] = _listed(rules[name] if is_url(rules[name]) else file.parent / rules[name])
    return Rules.of(rules)


def _listed(file: Path, of_users: bool = False) -> Any:
    from recsmith.io import columns
    from recsmith.io.cells import encode_ids
    from recsmith.io.lists import read_item_list
    from recsmith.io.sources import open_table, reading

    if not of_users:
        return read_item_list(file)
    with reading(file):
        table = open_table(file, hints=["id"])
        name = next(iter(columns.usual(table.names, "user") or table.names))
        loaded = table.load([name])
        loaded.require_every_row("a list of users")
        return encode_ids(loaded.pop(name), name, table.typed)[0].to_list()


def _numbers(texts: list[str] | None, kind: type, form: str) -> dict[str, Any] | None:
    """Each text is a name, = and a number."""
    try:
        pairs = (text.rsplit("=", 1) for text in texts or ())
        return {name.strip(): kind(number) for name, number in pairs} or None
    except ValueError:
        raise SettingError(f"Write {form}.") from None
