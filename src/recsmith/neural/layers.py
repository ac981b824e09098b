"""Dense layers, as they start and as they are served."""

from torch import nn

from recsmith.neural.network import exported
from recsmith.scoring.encoders import Activation, Layer


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def exported_layer(layer: nn.Module, activation: Activation) -> Layer:
    assert isinstance(layer, nn.Linear)
    bias = None if layer.bias is None else exported(layer.bias)
    return Layer(exported(layer.weight.T), bias, activation)
