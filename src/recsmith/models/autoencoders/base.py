"""The settings that every autoencoder can combine: noise, loss and the sampling of negatives."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from recsmith.errors import SettingError
from recsmith.kernels.csr import CSR
from recsmith.models.neural import MAX_FULL_OUTPUT, NeuralModel
from recsmith.models.settings import Range, setting
from recsmith.neural.config import AutoencoderConfig, LossName
from recsmith.runtime.memory import require_memory
from recsmith.runtime.options import Run

if TYPE_CHECKING:
    from recsmith.neural.network import Network

UNIFORM_SAMPLE = 1024


class LazyClass:
    """Decorates a function that defines a network, which is called on the first use of `value`.

    This lets a model's file hold its network and still be imported without PyTorch.
    """

    def __init__(self, define: Callable[[], Callable[..., "Network"]]) -> None:
        self.define = define

    @cached_property
    def value(self) -> Callable[..., "Network"]:
        defined = self.define()
        defined.__qualname__ = f"{self.define.__qualname__}.value"  # where pickle can find it
        return defined


@dataclass(frozen=True, kw_only=True)
class ReconstructionModel(NeuralModel):
    corruption: float = setting(
        0.5, "The share of a history dropped in training.", Range(0.2, 0.8, step=0.1), below=1
    )
    salt: float = setting(
        0.0, "False items added to a history in training, for each real one.", below=1
    )
    loss: LossName = setting("bce", "mse, bce or multinomial.")
    negatives: int | None = setting(
        None, "Zeros drawn for each event; by default, all zeros count.", least=1, below=1000
    )

    def _noise_and_loss(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("corruption", "salt", "loss", "negatives")}


@dataclass(frozen=True, kw_only=True)
class AutoencoderModel(ReconstructionModel):
    tied: bool = setting(False, "Decode with the encoder's item vectors.")
    sampled: int | None = setting(
        None,
        "Score a batch's own items and so many random ones; 0 scores all. By default 1024 past "
        "25,000 items.",
    )

    @abstractmethod
    def architecture(self) -> AutoencoderConfig:
        """Describe the layers. `config` adds the noise, the loss and the sampling."""

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = self.architecture().sizes
        if self.tied and sizes[0] != sizes[-1]:
            raise SettingError(
                f"Tied weights need the first and last hidden layers equal, not {sizes}."
            )

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        return replace(self, sampled=self._sampled(shape[1]))

    def _sampled(self, n_items: int) -> int:
        return (
            UNIFORM_SAMPLE * (n_items > MAX_FULL_OUTPUT) if self.sampled is None else self.sampled
        )

    def network(self, x: CSR) -> "Network":
        from recsmith.neural.autoencoder import AutoencoderNetwork

        return AutoencoderNetwork(x, self.config(x))

    def config(self, x: CSR, extra_weights: int = 0) -> AutoencoderConfig:
        """Return the network's configuration, after checking that its training fits in memory."""
        config = replace(
            self.architecture(),
            **self._noise_and_loss(),
            tied=self.tied,
            sampled=min(self._sampled(x.width), 10 * x.width),
        )
        size = config.training_bytes(x, self.batch_size, self.epochs is None, extra_weights)
        require_memory(
            size, f"Training {self.name}", "lower hidden or batch_size, or set tied or epochs"
        )
        return config
