"""Tunes four of irspack's models as its manual does, and writes the lists of the best so far.

After each model it prints the model's name and the seconds that all tuning and one refit took.
"""

import sys
import time

import irspack
import numpy as np
import pandas as pd
import scipy.sparse
from harness import K, best_unseen

KINDS = "RP3betaRecommender", "CosineKNNRecommender", "IALSRecommender", "DenseSLIMRecommender"

log = pd.read_csv(sys.argv[1])
(rows, users), (columns, items) = (pd.factorize(log[side]) for side in ("user", "item"))
x = scipy.sparse.csr_matrix((np.ones(len(log)), (rows, columns)))
train, validation = irspack.rowwise_train_test_split(x, test_ratio=0.2, random_state=0)
evaluator, best, tuning_seconds = irspack.Evaluator(validation, cutoff=K), -1.0, 0.0
for name in KINDS:
    kind, started = getattr(irspack, name), time.perf_counter()
    settings, trials = kind.tune(train, evaluator, tuning_random_seed=0)
    tuning_seconds += time.perf_counter() - started
    if (quality := -trials["value"].min()) > best:
        best, started = quality, time.perf_counter()
        model = kind(x, **settings).learn()
        fit_seconds = time.perf_counter() - started
        top = best_unseen(x, lambda a, b, model=model: model.get_score(np.arange(a, b)))
        lists = {"user": np.repeat(users, K), "item": items[top.ravel()]}
        pd.DataFrame(lists).assign(rank=np.tile(np.arange(1, K + 1), len(users))).to_csv(
            sys.argv[2], index=False
        )
    print(name, tuning_seconds + fit_seconds, flush=True)
