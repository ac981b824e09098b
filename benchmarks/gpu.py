"""Exact EASE and a Mult-VAE epoch on a GPU, each beside the usual way to write it in PyTorch.

    python benchmarks/gpu.py [ROW...]

The data is generated. A time is the best of three runs, from a sparse matrix on the host.
"""

import sys
import time
from functools import partial

import numpy as np
import torch
from datasets import generated
from torch import nn

import recsmith as rs
from recsmith.kernels.device_algebra import DeviceAlgebra
from recsmith.models.base import FitContext
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.options import Run

L2, BATCH = 500, 500
SMALL, LARGE = (116_677, 20_108, 8_000_000), (471_355, 41_140, 29_000_000)


def seconds(job, runs=3):
    times = []
    for _ in range(runs):
        torch.cuda.synchronize()
        started = time.perf_counter()
        result = job()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
        del result
    return min(times)


def fit(model, data):
    return model.fit(data.pairs, FitContext(data, Run(device="cuda", progress=False)))


def ease(data):
    x, algebra = data.pairs, DeviceAlgebra("cuda", SERIAL)
    ridge, scale = np.full(x.width, float(L2)), np.ones(x.width)
    solve = partial(rs.EASE.closed_form, partial(algebra.lower_gram, x), ridge, scale, algebra)
    yield "recsmith, weights left on the GPU", seconds(solve)
    yield "of which the Gram matrix", seconds(partial(algebra.lower_gram, x, np.float32))
    yield "recsmith, weights on the host", seconds(partial(fit, rs.EASE(l2=L2), data))
    matrix = x.to_scipy()
    yield "SciPy's Gram matrix", seconds(lambda: (matrix.T @ matrix).toarray(), runs=1)
    gram = algebra.lower_gram(x, np.float32)
    gram += gram.tril(-1).T
    gram.diagonal().add_(L2)
    yield "torch.linalg.inv", seconds(partial(torch.linalg.inv, gram), runs=2)


def mult_vae(data):
    """Further epochs, since the first also builds the network and records its graphs."""
    few, many = (
        seconds(partial(fit, rs.MultVAE(epochs=n, batch_size=BATCH), data), runs=2) for n in (2, 7)
    )
    yield "recsmith", (many - few) / 5
    matrix = data.pairs.to_scipy()
    users, items = matrix.shape
    encoder = nn.Sequential(nn.Dropout(0.5), nn.Linear(items, 600), nn.Tanh(), nn.Linear(600, 400))
    decoder = nn.Sequential(nn.Linear(200, 600), nn.Tanh(), nn.Linear(600, items))
    optimiser = torch.optim.Adam(nn.ModuleList([encoder, decoder]).cuda().parameters())
    dense = torch.from_numpy(matrix.astype(bool).toarray()).cuda()

    def epoch():
        for rows in torch.randperm(users, device="cuda").split(BATCH):
            batch = dense[rows].float()
            mean, log_variance = encoder(nn.functional.normalize(batch)).chunk(2, 1)
            scores = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
            divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(1) / 2
            optimiser.zero_grad()
            (0.2 * divergence - (scores.log_softmax(1) * batch).sum(1)).mean().backward()
            optimiser.step()

    yield "plain PyTorch, data dense on the GPU", seconds(epoch)


ROWS = {"ease-20k": (ease, SMALL), "ease-41k": (ease, LARGE), "vae-epoch": (mult_vae, SMALL)}

if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}\n\n| Row | Way | Seconds |\n|---|---|--:|")
    for name in sys.argv[1:] or ROWS:
        job, shape = ROWS[name]
        for way, taken in job(rs.read(generated(*shape))):
            print(f"| {name} | {way} | {taken:.3g} |", flush=True)
        torch.cuda.empty_cache()
