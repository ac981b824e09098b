"""Which column of a log is which: by the options, by an earlier file, by names and by values."""

from collections.abc import Callable
from functools import partial

from recsmith.errors import DataError
from recsmith.io.roles import ids, signals, times
from recsmith.io.roles.base import Assignment
from recsmith.io.sample import flag

# In the order in which they are printed. There may be several statuses: "status 2" and so on.
ROLES = (
    *("user", "item", "time", "month", "day", "clock", "rating", "quantity", "order", "basket"),
    *("event", "status", "weight", "title"),
)
# Each finds its column among those that the ones above it have left.
FINDERS: tuple[tuple[str, Callable[[Assignment], str | None]], ...] = (
    ("user", ids.user),
    ("item", ids.item),
    ("time", times.time),
    ("clock", times.clock),
    ("quantity", signals.quantity),
    ("event", signals.event),
    ("order", times.order),
    ("basket", ids.basket),
    ("user", partial(ids.left_over, role="user")),
    ("item", partial(ids.left_over, role="item")),
    ("rating", signals.rating),
    ("title", ids.title),
)


def find_roles(draft: Assignment) -> dict[str, str]:
    """The column of each role that the table has."""
    roles = draft.roles
    for role, finder in FINDERS:
        if role not in draft.given and role not in roles and (name := finder(draft)):
            roles[role] = name
    roles |= times.date_parts(draft)
    if "status" not in draft.given:
        for at, name in enumerate(signals.statuses(draft), 1):
            roles["status" if at == 1 else f"status {at}"] = name
    _require(draft)
    return dict(sorted(roles.items(), key=lambda each: ROLES.index(each[0].split()[0])))


def _require(draft: Assignment) -> None:
    names = draft.sample.names
    needed = {"user": True, "item": True, "event": draft.options.event_weights}
    for role in (role for role, is_needed in needed.items() if is_needed):
        if role not in draft.roles:
            readings = {"one of them is": f"--{role}-col NAME"}
            if role == "user" and "basket" in draft.roles:
                readings["each order stands alone"] = flag("user-col", draft.roles["basket"])
            elif not draft.unnamed:
                readings["that row is data"] = "--no-header"
            if role == "item":
                readings["a row holds several items"] = "--layout"
            listed = ", ".join(map(repr, names[:50]))
            raise draft.sample.question(f"There is no {role} column among {listed}", readings)
    if draft.roles["user"] == draft.roles["item"]:
        raise DataError(
            f"{draft.roles['user']!r} cannot be both the user and the item; name two columns."
        )
    if draft.options.min_rating is not None and "rating" not in draft.roles:
        raise DataError(
            f"--min-rating needs a rating column among {', '.join(map(repr, names))}; "
            "name it with --rating-col."
        )
