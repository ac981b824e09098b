"""What is served is a running average of the weights, mostly over the last sixth of the epochs."""

import copy

import torch

from recsmith.neural.config import MAX_AVERAGED_WEIGHTS
from recsmith.neural.network import Network

AVERAGING = 5


def new_average(network: Network) -> Network:
    """A copy to hold the average, or the network itself if it is too large for one."""
    size = sum(weights.numel() for weights in network.parameters())
    return copy.deepcopy(network) if size <= MAX_AVERAGED_WEIGHTS else network


@torch.no_grad()
def update_average(average: Network, network: Network, epoch: int) -> None:
    """Epochs count from 1."""
    if average is not network:
        share = (AVERAGING + 1) / (epoch + AVERAGING)
        pairs = zip(average.state_dict().values(), network.state_dict().values(), strict=True)
        for mean, weights in pairs:
            if mean.is_floating_point():
                mean.lerp_(weights, share)
            else:
                mean.copy_(weights)
