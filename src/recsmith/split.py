"""The ways to hold out part of a log: `rs.split.by_time(data)` and the like."""

from recsmith.data.split import (
    Split,
    auto,
    by_time,
    by_user,
    cold_items,
    given,
    holdout,
    leave_last,
)

__all__ = ["Split", "auto", "by_time", "by_user", "cold_items", "given", "holdout", "leave_last"]
