"""A model of your own in closed form: ridge regression of the log on itself."""

from dataclasses import dataclass

import numpy as np

import recsmith as rs


@rs.register
@dataclass(frozen=True, kw_only=True)
class Ridge(rs.Model):
    """Minimises |X - XW|^2 + l2 |W|^2, so W = (X'X + l2 I)^-1 X'X."""

    name = "ridge"
    l2: float = rs.setting(100.0, "The ridge penalty.", rs.log_range(1, 5000), above=0)

    def fit(self, x, context):
        gram = (x.to_scipy().T @ x.to_scipy()).toarray()
        weights = np.linalg.solve(gram + self.l2 * np.eye(len(gram)), gram)
        return rs.Fitted(rs.DenseWeights(weights))


if __name__ == "__main__":
    data, _ = rs.demo_shop()  # generated
    verdict = rs.compare(data, ["popular", "ease", "ridge"], trials=5)
    print(verdict)
    rs.fit(verdict["ridge"].model, data).save("ridge")
