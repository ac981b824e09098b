"""`rs.lightning.Module` and `rs.lightning.DataModule`; see docs/integrations.md."""

from recsmith.runtime.extras import require_extra

require_extra("lightning", "rs.lightning")

from recsmith.integrations.lightning import DataModule, Module  # noqa: E402

__all__ = ["DataModule", "Module"]
