"""A linear autoencoder of growing rank K rebuilds its training rows ever better, while its
held-out NDCG peaks and falls: past that rank it learns to copy a history, not to extend it.

    python examples/linear_autoencoder_rank.py [LOG] [--out rank.png]

Without a log it uses the generated shop. Needs PyTorch and Matplotlib.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import recsmith as rs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("log", nargs="?")
parser.add_argument("--out", default="rank.png")
parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8, 16, 32, 64, 128, 256])
options = parser.parse_args()

split = rs.split.holdout(options.log or rs.demo_shop()[0])
x = split.train.pairs.to_scipy()[:, split.train.items.natural_order()]
errors, ndcgs = [], []
for rank in options.ranks:
    model = rs.LinearAE(hidden=rank, epochs=80, learning_rate=0.003, weight_decay=0)
    recommender = rs.fit(model, split.train)
    residual = x @ recommender.item_item().to_numpy() - x
    errors.append(np.square(residual).sum() / x.nnz)
    ndcgs.append(rs.evaluate_lists(recommender.recommend(k=20), split).metrics["ndcg@20"])
    print(f"K = {rank:3}: reconstruction error {errors[-1]:.3f}, held-out NDCG@20 {ndcgs[-1]:.4f}")

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
titles = "Reconstruction error, |X - XS|² / |X|²", "Held-out NDCG@20"
for axis, values, title in zip(axes, (errors, ndcgs), titles, strict=True):
    axis.plot(options.ranks, values, marker="o")
    axis.axvline(options.ranks[np.argmax(ndcgs)], color="grey", linestyle=":")
    axis.set(xscale="log", xlabel="Rank K", title=title)
    axis.set_xticks(options.ranks, map(str, options.ranks))
    axis.minorticks_off()
figure.savefig(options.out, dpi=130)
