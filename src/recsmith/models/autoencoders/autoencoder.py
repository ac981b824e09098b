"""The plain and the denoising autoencoder: layers f(xW + b) encode a whole row and decode it.

With `ratings` the plain one is AutoRec (Sedhain et al. 2015): the row holds ratings less their
mean, and the squared error counts only where there is one.

The denoising one (Vincent et al. 2008) restores the clean row from a corrupted input:
`corruption` drops real items, and `salt` adds false ones.
"""

from dataclasses import dataclass, replace

from recsmith.data.weighting import Weighting
from recsmith.errors import SettingError
from recsmith.models.autoencoders.base import AutoencoderModel
from recsmith.models.settings import as_tuple, inherited, layer_sizes, one_of, setting
from recsmith.neural.config import AutoencoderConfig
from recsmith.scoring.encoders import Activation


@dataclass(frozen=True, kw_only=True)
class LayeredModel(AutoencoderModel):
    hidden: int | tuple[int, ...] = setting(
        200,
        "Units in each hidden layer, as 200 or 600,200,600.",
        one_of(100, 200, 400),
        convert=layer_sizes,
    )
    activation: Activation = setting("sigmoid", "Of the hidden layers.", one_of("sigmoid", "tanh"))

    def architecture(self) -> AutoencoderConfig:
        return AutoencoderConfig(sizes=as_tuple(self.hidden), activation=self.activation)


@dataclass(frozen=True, kw_only=True)
class Autoencoder(LayeredModel):
    """A plain autoencoder of any depth. It can also learn explicit ratings, and predict them."""

    name = "autoencoder"
    compared = False

    ratings: bool = setting(
        False, "Learn all the ratings, low ones too, by MSE where there is one."
    )
    corruption: float = inherited(0.0, None)
    weight_decay: float = inherited(0.12)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ratings:
            if self.half_life or self.trend or self.negatives or self.loss == "multinomial":
                raise SettingError(
                    "With ratings, the loss is mse over the observed entries; leave out half_life, "
                    "trend, negatives and loss."
                )
            object.__setattr__(self, "loss", "mse")

    @property
    def weighting(self) -> Weighting:
        return Weighting(self.half_life, ratings=self.ratings)

    def architecture(self) -> AutoencoderConfig:
        return replace(super().architecture(), ratings=self.ratings)


@dataclass(frozen=True, kw_only=True)
class DAE(LayeredModel):
    """An autoencoder that learns to restore a history from a noisy copy."""

    name = "dae"
    compared = False

    salt: float = inherited(0.05, one_of(0, 0.02, 0.05, 0.1, 0.2))
