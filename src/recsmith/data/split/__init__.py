"""Ways to hold out part of a log. Each applies again to its training part, for validation.

`recsmith.split` documents them, and reads their sources.
"""

from recsmith.data.split.base import Split
from recsmith.data.split.choosing import auto, given
from recsmith.data.split.ordered import by_time, last_basket, leave_last, next_event
from recsmith.data.split.random import by_user, cold_items, holdout

__all__ = [
    "Split",
    "auto",
    "by_time",
    "by_user",
    "cold_items",
    "given",
    "holdout",
    "last_basket",
    "leave_last",
    "next_event",
]
