"""Saved models: a folder with one JSON manifest and plain arrays. Nothing is pickled."""

from recsmith.store.folder import MANIFEST, Lineage, check_target, load, locked, save

__all__ = ["MANIFEST", "Lineage", "check_target", "load", "locked", "save"]
