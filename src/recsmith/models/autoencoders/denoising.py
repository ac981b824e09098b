"""The parts that every autoencoder can combine: noise, loss and the sampling of zeros."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from recsmith.errors import SettingError
from recsmith.kernels.csr import CSR
from recsmith.models.neural import MAX_FULL_OUTPUT, NeuralModel
from recsmith.models.settings import Range, setting
from recsmith.neural.design import Design, LossName
from recsmith.runtime.memory import require_memory
from recsmith.runtime.options import Run

if TYPE_CHECKING:
    from recsmith.neural.network import Network

UNIFORM_SAMPLE = 1024


@dataclass(frozen=True, kw_only=True)
class Reconstructing(NeuralModel):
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

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("corruption", "salt", "loss", "negatives")}


@dataclass(frozen=True, kw_only=True)
class AutoencoderModel(Reconstructing):
    tied: bool = setting(False, "Decode with the encoder's item vectors.")
    sampled: int | None = setting(
        None,
        "Score a batch's own items and so many random ones; 0 scores all. By default 1024 past "
        "25,000 items.",
    )

    @abstractmethod
    def architecture(self) -> Design:
        """The layers. Noise, loss and sampling are filled in from the settings."""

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

        design = replace(
            self.architecture(),
            **self._parts(),
            tied=self.tied,
            sampled=min(self._sampled(x.width), 10 * x.width),
        )
        size = design.training_bytes(x, self.batch_size, keeps_best=self.epochs is None)
        require_memory(
            size, f"Training {self.name}", "lower hidden or batch_size, or set tied or epochs"
        )
        return AutoencoderNetwork(x, design)
