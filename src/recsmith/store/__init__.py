"""Saved models: a folder with one JSON manifest and plain arrays. Nothing is pickled."""

from recsmith.store.folder import MANIFEST, check_target, load, save

__all__ = ["MANIFEST", "check_target", "load", "save"]
