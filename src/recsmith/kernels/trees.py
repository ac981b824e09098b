"""Boosted trees as arrays, so that a saved model answers without the library that grew them."""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Floats, Indices
from recsmith.kernels.jit import kernel

ROWS_AT_ONCE = 64


class Trees(NamedTuple):
    """A row for each tree, all complete and of one depth. Node i has the children 2i + 1 and
    2i + 2, and sends a row to the second if its feature is above the threshold.
    """

    features: Indices
    thresholds: Floats
    leaves: Floats

    def predict(self, columns: Floats) -> Floats:
        """The sum of the leaves. `columns` has a row for each feature."""
        sums = np.zeros(columns.shape[1], np.float32)
        _add_leaves(self.features, self.thresholds, self.leaves, columns, sums)
        return sums


@kernel
def _add_leaves(
    features: Indices, thresholds: Floats, leaves: Floats, columns: Floats, sums: Floats
) -> None:
    """All rows of a block go down a level together, so that no load waits and nothing branches."""
    n_nodes, one, size = features.shape[1], np.uint32(1), np.uint32(ROWS_AT_ONCE)
    block = np.zeros(len(columns) * ROWS_AT_ONCE, np.float32)
    nodes = np.empty(ROWS_AT_ONCE, np.uint32)
    for start in range(0, len(sums), ROWS_AT_ONCE):
        part = sums[start : start + ROWS_AT_ONCE]
        for column in range(len(columns)):
            for row in range(len(part)):
                block[column * ROWS_AT_ONCE + row] = columns[column, start + row]
        for tree in range(len(features)):
            feature, threshold, leaf = features[tree], thresholds[tree], leaves[tree]
            root = feature[0] * ROWS_AT_ONCE
            for row in range(ROWS_AT_ONCE):
                nodes[row] = one + np.uint32(block[np.uint32(root + row)] > threshold[0])
            reached = 1
            while reached < n_nodes:
                for row in range(ROWS_AT_ONCE):
                    node = nodes[row]
                    value = block[np.uint32(np.uint32(feature[node]) * size + np.uint32(row))]
                    nodes[row] = node + node + one + np.uint32(value > threshold[node])
                reached = 2 * reached + 1
            for row in range(len(part)):
                part[row] += leaf[np.uint32(nodes[row] - n_nodes)]
