"""`rs.lightning.Module` and `rs.lightning.DataModule`; see docs/integrations.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recsmith.runtime.extras import require_extra

if TYPE_CHECKING:
    from recsmith.integrations.lightning import DataModule, Module

__all__ = ["DataModule", "Module"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    require_extra("lightning", f"rs.lightning.{name}")
    return getattr(import_module("recsmith.integrations.lightning"), name)
