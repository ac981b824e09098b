"""Exact EASE past 46,340 items, where n squared overflows 32 bits: is the result still right?

    python benchmarks/large_inverse.py [THREADS]

Takes 9 GB, and about ten minutes on two cores. The data is generated.
"""

import sys

import numpy as np
from datasets import generated

import recsmith as rs

ITEMS, L2 = 46_500, 100

data = rs.read(generated(40_000, ITEMS, 1_000_000))
threads = int(sys.argv[1]) if len(sys.argv) > 1 else None
weights = rs.fit(rs.EASE(l2=L2, solver="exact"), data, threads=threads).ranker.scorer.weights

# Off the diagonal, each column solves (X'X + l2 I) w = X'x_j.
x = data.pairs.to_scipy().astype(np.float64)
targets = np.linspace(0, ITEMS - 1, 100).astype(int)
columns, wanted = weights[:, targets].astype(np.float64), (x.T @ x[:, targets]).toarray()
residual = x.T @ (x @ columns) + L2 * columns - wanted
residual[targets, np.arange(len(targets))] = 0
worst = (np.linalg.norm(residual, axis=0) / np.linalg.norm(wanted, axis=0)).max()
print(f"{len(weights):,} items: the worst relative residual of 100 columns is {worst:.1e}")
