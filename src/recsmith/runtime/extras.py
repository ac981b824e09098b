"""Optional dependencies."""

from importlib.util import find_spec

from recsmith.errors import MissingExtraError

MODULES = {"deep": "torch"}


def require_extra(extra: str, wanted_by: str) -> None:
    if find_spec(MODULES[extra]) is None:
        raise MissingExtraError(
            f"{wanted_by} needs {MODULES[extra]}; install it with: pip install {MODULES[extra]}"
            f" (recsmith's '{extra}' extra: pip install '.[{extra}]' in its folder)."
        )
