import psutil
from pandas.testing import assert_frame_equal
from samples import planted_log, quick, random_log

import recsmith as rs
from recsmith.runtime.cluster import Cluster
from recsmith.runtime.executor import running
from recsmith.runtime.options import Run

puts, put = [], Cluster.put
Cluster.put = lambda self, shared: puts.append(shared) or put(self, shared)
log = planted_log()
grid = {"l2": [1, 10, 100, 1000], "dropout": [0, 0.1, 0.3], "user_norm": [0, 0.3, 0.5]}
wide = random_log(900, 700, 9000)
models = [rs.EASE(solver="sparse", neighbours=20), rs.SLIM(l1=0.1), rs.SLIM(neighbours=9)]
here, lists = rs.tune(rs.EASE, log, grid=grid), [rs.fit(m, wide).recommend() for m in models]
with running(Run(engine="ray")):
    there = rs.tune(rs.EASE, log, grid=grid, engine="ray")
    assert (len(there.trials), len(puts), there.metrics) == (36, 1, here.metrics)
    for model, expected in zip(models, lists, strict=True):
        puts.clear()
        assert_frame_equal(
            rs.fit(model, wide, engine="ray").recommend(engine="ray"), expected, check_exact=True
        )
        assert len(puts) == 2
    verdict = rs.compare(log, [quick(rs.CDAE), "blend"], trials=3, engine="ray")
    assert all(len(verdict[name].trials) == 3 and verdict[name].tests for name in ("cdae", "ease"))
    listening = {c.laddr.ip for c in psutil.net_connections() if c.status == "LISTEN"}
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}, listening
print("done")
