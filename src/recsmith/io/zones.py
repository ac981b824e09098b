"""The zone of a written time. General parsers invert GMT+2, and take names from the machine."""

import re

from recsmith.errors import DataError

CLOCK = r"\d(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]\.?m\b\.?)?|\d ?[ap]m\b"
UTC = r"\(?(?<![a-z/])(?:GMT|UTC?|Z)(?![a-z])"
OFFSET = r"(?P<sign>[-+]) ?(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?(?![\d.:])"
# Beside an offset, a name adds nothing: +0200 CEST, +01:00[Europe/Paris], +0300 +03.
NAME = r"\)?(?: *(?:\(.*\)|\[.*\]|[a-z]\D*?(?= \d{4}$|$)|[-+]\d+$))?"
WITH_OFFSET = re.compile(rf"(?i)(?:(?P<clock>{CLOCK})|{UTC}) *{OFFSET}{NAME}")
WITHOUT_OFFSET = re.compile(rf"(?i){UTC}(?! *\(?[-+])\)?(?: *(?:\(\D*\)|\[\D*\]))?")
DATE_WORD = re.compile(
    r"(?i)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|[ap]\.?m|st|nd|rd|th|at|of|on"
)


def split_zone(text: str, name: str) -> tuple[str, float]:
    """The time without its zone, and the seconds by which that zone is ahead of UTC."""
    local, offset = text.replace("\u2212", "-").replace("\u2013", "-"), 0.0
    if match := WITH_OFFSET.search(local):
        minutes = 60 * int(match["hours"]) + int(match["minutes"] or 0)
        offset = minutes * (60.0 if match["sign"] == "+" else -60.0)
        local = f"{local[: match.start()]}{match['clock'] or ''} {local[match.end() :]}"
    else:
        local = WITHOUT_OFFSET.sub(" ", local, count=1)
    # A zone follows the time of day, or else the date.
    if end := re.search(rf"(?i){CLOCK}", local) or re.search(r"\d(?=\D*$)", local):
        words = re.findall(r"(?i)[ap]\.m|[^\W\d_]+|\+", local[end.end() :])
        is_time = re.search(r"\d[-/., :]+\w+[-/., :]+\d|\dT\d", local)
        if is_time and not all(map(DATE_WORD.fullmatch, words)):
            raise DataError(
                f"Cannot read the time zone of {text!r} in {name!r}; write it as an offset "
                "such as +02:00, or leave it out for UTC."
            )
    return local.strip(), offset
