"""Denoising autoencoder (Vincent et al. 2008): the input is corrupted, and the target is clean.

The noise is salt and pepper: `corruption` drops real items, and `salt` adds false ones.
"""

from dataclasses import dataclass

from recsmith.models.autoencoders.autoencoder import LayeredModel
from recsmith.models.settings import inherited, one_of


@dataclass(frozen=True, kw_only=True)
class DAE(LayeredModel):
    """An autoencoder that learns to restore a history from a noisy copy."""

    name = "dae"
    compared = False

    salt: float = inherited(0.05, one_of(0, 0.02, 0.05, 0.1, 0.2))
