"""What each kind of database provides."""

from abc import ABC, abstractmethod
from typing import ClassVar

import pyarrow as pa

from recsmith.errors import DataError
from recsmith.runtime.urls import Url


class Database(ABC):
    """A connection. Closing it undoes whatever `replace` has not committed."""

    ADVICE: ClassVar[str]  # for when it cannot be opened

    @abstractmethod
    def __init__(self, url: Url, write: bool) -> None: ...

    @staticmethod
    @abstractmethod
    def failures() -> tuple[type[Exception], ...]:
        """What its driver raises."""

    @staticmethod
    def cause(error: Exception) -> str:
        return str(error)

    @abstractmethod
    def tables(self) -> dict[str, tuple[str, str]]:
        """The schema and the name of each table and view, by what a query would call it."""

    @abstractmethod
    def select(self, sql: str) -> pa.Table: ...

    @abstractmethod
    def columns_if_filled(self, name: str) -> list[str]:
        """Empty for a table that is not there or has no rows."""

    @abstractmethod
    def replace(self, name: str, rows: pa.Table) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def quoted(*names: str) -> str:
    """A name, or a schema and a name, as SQL that can mean nothing else."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def require_distinct(names: list[str]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise DataError(f"The query gives two columns named {twice[0]!r}; rename one with AS.")
