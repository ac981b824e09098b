"""A network of your own, trained, tuned, compared and saved like the built-in ones."""

from dataclasses import dataclass

import torch

import recsmith as rs
from recsmith import custom


class SoftmaxBag(custom.Network):
    def __init__(self, items, width):
        super().__init__()
        self.inputs = torch.nn.Parameter(0.1 * torch.randn(items, width))
        self.outputs = torch.nn.Parameter(0.1 * torch.randn(items, width))

    def loss(self, batch):
        seen = custom.drop(custom.unit_length(batch), 0.5)
        scores = custom.bag_product(seen, self.inputs).relu() @ self.outputs.T
        return -(scores.log_softmax(1) * batch.dense(len(self.inputs))).sum(1).mean()

    def scorer(self):  # the same network in NumPy, which is what gets saved and served
        layer = custom.Layer(custom.exported(self.inputs), activation="relu")
        encoder = custom.Layers((layer,), unit_length=True)
        return custom.Embedding(encoder, custom.exported(self.outputs), logits=True)


@dataclass(frozen=True, kw_only=True)
class MyModel(custom.NeuralModel):
    name = "my-model"
    width: int = custom.setting(32, "Hidden units.", custom.one_of(16, 32, 64), least=1)

    def network(self, x):
        return SoftmaxBag(x.width, self.width)


events, items = rs.demo_shop()
verdict = rs.compare(rs.read(events, items=items), [MyModel], trials=3)
print(verdict)
rs.fit(verdict["my-model"].model, events).save("my-model")
print(rs.load("my-model").recommend(["C0001"], k=3))
