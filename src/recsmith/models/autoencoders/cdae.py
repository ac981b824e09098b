"""Collaborative denoising autoencoder (Wu et al. 2016).

    h = f(W x~ + V_u + b),  scores = W' h + b'

x~ is the history at unit length, with each entry dropped with probability `corruption` and the
rest scaled to make up for it. A user whom training never saw has V_u = 0.
"""

from dataclasses import dataclass

from recsmith.models.autoencoders.denoising import AutoencoderModel
from recsmith.models.settings import one_of, setting
from recsmith.neural.design import Design
from recsmith.scoring.encoders import Activation


@dataclass(frozen=True, kw_only=True)
class CDAE(AutoencoderModel):
    """A denoising autoencoder with a vector of its own for each user."""

    name = "cdae"

    hidden: int = setting(200, "Units in the hidden layer.", one_of(100, 200, 400), least=1)
    activation: Activation = setting("sigmoid", "Of the hidden layer.", one_of("sigmoid", "tanh"))
    user_decay: float = setting(1.0, "The rate at which the users' own vectors shrink, per epoch.")

    def architecture(self) -> Design:
        return Design(sizes=(self.hidden,), activation=self.activation, user_decay=self.user_decay)
