"""Growing a reranker's trees with LightGBM, and turning them into arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recsmith.arrays import Doubles, Floats, Mask
from recsmith.kernels.trees import Trees
from recsmith.runtime.clock import now
from recsmith.runtime.executor import Executor

PATIENCE = 20  # trees without a gain
PARAMETERS = {
    "objective": "binary",
    "max_bin": 63,
    "min_data_in_leaf": 100,
    "lambda_l2": 10,
    "feature_fraction": 0.7,
    "extra_trees": True,  # random thresholds cannot single out an item by its exact sales
    "use_missing": False,
    # With these, the trees do not depend on the number of threads.
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


class Examples(NamedTuple):
    """Candidates to learn from. `table` has a row for each feature, and `prior` is in log-odds.

    Those marked `for_stopping` only decide how many trees there are.
    """

    table: Floats
    is_hit: Mask
    weight: Floats
    prior: Floats
    for_stopping: Mask

    @staticmethod
    def joined(parts: Sequence["Examples"]) -> "Examples":
        return Examples(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))


def no_trees(depth: int, count: int = 0) -> Trees:
    nodes = count, 2**depth - 1
    leaves = np.zeros((count, 2**depth), np.float32)
    return Trees(np.zeros(nodes, np.int32), np.full(nodes, np.inf, np.float32), leaves)


def boosted_trees(
    examples: Examples,
    max_trees: int,
    depth: int,
    rate: float,
    seed: int,
    executor: Executor,
    until: float,
) -> tuple[Trees, Doubles]:
    """The trees, and each feature's gain in them. No tree is started after `until`."""
    import lightgbm

    def keep_time(state: Any) -> None:
        if now() > until:
            raise lightgbm.EarlyStopException(state.iteration, state.evaluation_result_list)
        executor.check_time()

    table, is_hit, weight, prior, for_stopping = examples
    train, stopping = (
        lightgbm.Dataset(
            table[:, rows].T, is_hit[rows], weight=weight[rows], init_score=prior[rows]
        )
        for rows in (~for_stopping, for_stopping)
    )
    sizes = {"max_depth": depth, "num_leaves": 2**depth, "learning_rate": rate}
    booster = lightgbm.train(
        PARAMETERS | sizes | {"seed": seed % 2**31, "num_threads": executor.threads},
        train,
        max_trees,
        [stopping.set_reference(train)],
        callbacks=[
            lightgbm.early_stopping(PATIENCE, verbose=False),
            keep_time,
        ],
    )
    return as_arrays(booster.dump_model(), depth), booster.feature_importance("gain")


def as_arrays(dumped: dict[str, Any], depth: int) -> Trees:
    """Below a shallow leaf, every row goes left, down to a leaf with its value."""
    trees = no_trees(depth, len(dumped["tree_info"]))

    def fill(tree: int, at: int, node: dict[str, Any]) -> None:
        if (leaf := at - trees.features.shape[1]) >= 0:
            trees.leaves[tree, leaf] = node["leaf_value"]
        elif "leaf_value" in node:
            fill(tree, 2 * at + 1, node)
        else:
            nearest = np.float32(node["threshold"])  # rounded down, it divides float32 alike
            is_above = float(nearest) > node["threshold"]
            trees.thresholds[tree, at] = np.nextafter(nearest, -np.inf) if is_above else nearest
            trees.features[tree, at] = node["split_feature"]
            fill(tree, 2 * at + 1, node["left_child"])
            fill(tree, 2 * at + 2, node["right_child"])

    for tree, each in enumerate(dumped["tree_info"]):
        fill(tree, 0, each["tree_structure"])
    return trees
