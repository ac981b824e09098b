"""The rules of a list. The keywords of Python, the flags and the HTTP fields all come from here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from recsmith.errors import DataError, SettingError
from recsmith.runtime.options import option, require_count, require_known

if TYPE_CHECKING:
    from recsmith.data.item_lists import ItemList

Repeats = bool | Literal["only"] | None
MAX_BOOST = 1e6


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What a list may hold, and in which order. A rule that is None does not apply.

    Args:
        allow: The only items that may be listed: one list, a dict of lists by user, or a frame.
        exclude: Items that may not be listed, in the same forms.
        where: One or more conditions on the items table, such as "price<20". In "brand!=@brand",
            @ stands for the item that is asked about.
        cap: The most items for each value of a column, as {"brand": 2}.
        boost: A factor for the scores of the items that meet a condition, as {"margin>0.3": 1.5}.
        diversity: From 0 to 1, how much to favour items unlike those above them.
        repeats: Whether items already had may be listed, or "only" for nothing else.
        not_within_days: Leaves out what the user had in so many last days of the log.
        new_items: How many places go to items that have no events yet.

    Raises:
        SettingError: A rule is out of range or of the wrong form.

    Example:
        >>> rs.Rules(where="stock>0", cap={"brand": 2}).to_dict()
        {'where': ['stock>0'], 'cap': {'brand': 2}}
    """

    allow: "ItemList | None" = option(None, "List only these.")
    exclude: "ItemList | None" = option(None, "Never list these.")
    where: str | Sequence[str] | None = option(
        None, "A condition on the items table, as 'stock>0' or 'brand!=@brand'."
    )
    cap: Mapping[str, int] | None = option(None, "The most items for each value of a column.")
    boost: Mapping[str, float] | None = option(
        None, "A factor for the scores of the items that meet a condition."
    )
    diversity: float | None = option(None, "0 to 1: favour items unlike those above them.")
    repeats: Repeats = option(None, "Include items already had; by default, as fitted.")
    not_within_days: float | None = option(None, "Leave out what was had in so many last days.")
    new_items: int | None = option(None, "Places for items that have no events yet.")

    @staticmethod
    def of(rules: "Rules | Mapping[str, Any] | None") -> "Rules":
        if isinstance(rules, Rules):
            return rules
        if not (rules is None or isinstance(rules, Mapping)):
            raise SettingError("Give the rules as a dict, such as {'where': 'stock>0'}.")
        if not rules:
            return NO_RULES
        require_known(rules, Rules)
        return Rules(**rules)

    def __post_init__(self) -> None:
        plain = {
            "allow": plain_lists(self.allow),
            "exclude": plain_lists(self.exclude),
            "where": _plain_conditions(self.where),
            "cap": _plain_caps(self.cap),
            "boost": _plain_boosts(self.boost),
        }
        vars(self).update(plain)
        if self.diversity is not None and not _is_between(self.diversity, 0, 1):
            raise SettingError(f"diversity must lie between 0 and 1, not {self.diversity!r}.")
        if self.repeats not in (None, True, False, "only"):
            raise SettingError(f"repeats must be True, False or 'only', not {self.repeats!r}.")
        if (days := self.not_within_days) is not None and not _is_between(days, 0, 1e6):
            raise SettingError(f"not_within_days must be a number of 0 or more, not {days!r}.")
        if self.new_items is not None:
            require_count("new_items", self.new_items, least=0)

    def __bool__(self) -> bool:
        return self is not NO_RULES and [*vars(self).values()].count(None) < len(RULE_NAMES)

    def __repr__(self) -> str:
        return f"Rules({', '.join(f'{name}={rule!r}' for name, rule in self.to_dict().items())})"

    def to_dict(self) -> dict[str, Any]:
        """The rules that are set, as values that JSON and TOML can hold."""
        return {
            name: rule.item() if hasattr(rule, "dtype") else rule  # NumPy's numbers
            for name, rule in vars(self).items()
            if rule is not None
        }

    def describe(self) -> str:
        """In a line, with the lengths of lists in place of their IDs."""

        def brief(name: str, rule: Any) -> str:
            if name in ("allow", "exclude"):
                return f"{len(rule):,} {'lists' if isinstance(rule, dict) else 'items'}"
            if isinstance(rule, dict):
                return ", ".join(f"{key}: {value:g}" for key, value in rule.items())
            return ", ".join(rule) if isinstance(rule, list) else str(rule).lower()

        return "; ".join(f"{name} {brief(name, rule)}" for name, rule in self.to_dict().items())


class RuleOptions(TypedDict, total=False):
    """The fields of `Rules` as keyword arguments."""

    allow: "ItemList | None"
    exclude: "ItemList | None"
    where: str | Sequence[str] | None
    cap: Mapping[str, int] | None
    boost: Mapping[str, float] | None
    diversity: float | None
    repeats: Repeats
    not_within_days: float | None
    new_items: int | None


def plain_lists(given: Any) -> list[Any] | dict[str, list[Any]] | None:
    """The lists by the text of each user's ID, or the one list for everyone."""
    if given is None:
        return None
    from recsmith.data.ids import id_text  # these would slow down the command line's --help
    from recsmith.data.item_lists import as_list, by_key, is_frame

    def plain(ids: Any) -> list[Any]:
        kinds = set(map(type, ids := as_list(ids)))
        if kinds & {list, set, dict}:
            raise DataError("An item is a list, not an ID; give lists by user as a dict.")
        return list(ids if kinds <= {str, int} else map(id_text, ids))

    if is_frame(given):
        from recsmith.io.lists import read_item_list

        given = read_item_list(given)
    if isinstance(given := by_key(given), Mapping):
        return {id_text(user): plain(items) for user, items in given.items()}
    return plain(given)


def _plain_conditions(where: Any) -> list[str] | None:
    several = isinstance(where, Iterable) and not isinstance(where, str | Mapping)
    conditions = list(where) if several else [where] if where else []
    if not all(isinstance(each, str) for each in conditions):
        raise SettingError(f"where takes conditions as text, such as 'stock>0', not {where!r}.")
    return conditions or None


def _plain_caps(cap: Any) -> dict[str, int] | None:
    if not (cap is None or isinstance(cap, Mapping)):
        raise SettingError("cap gives the most items for each value of a column, as {'brand': 2}.")
    for most in (cap or {}).values():
        require_count("cap", most)
    return {str(column): int(most) for column, most in cap.items()} if cap else None


def _plain_boosts(boost: Any) -> dict[str, float] | None:
    if not (boost is None or isinstance(boost, Mapping)):
        raise SettingError("boost gives a factor for each condition, as {'margin>0.3': 1.5}.")
    for factor in (boost or {}).values():
        if not _is_between(factor, 1 / MAX_BOOST, MAX_BOOST):
            raise SettingError(
                f"A boost must be a factor above 0 and up to {MAX_BOOST:,.0f}, not {factor!r}."
            )
    return {str(text): float(factor) for text, factor in boost.items()} if boost else None


def _is_between(value: object, least: float, most: float) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and least <= float(value) <= most


NO_RULES = Rules()
RULE_HELP: dict[str, str] = {each.name: each.metadata["help"] for each in fields(Rules)}
RULE_NAMES = tuple(RULE_HELP)
