from ray.cluster_utils import Cluster
from samples import planted_log

import recsmith as rs
from recsmith.tuning.search import Search

cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
worker, tell, told = cluster.add_node(num_cpus=1), Search.tell, []


def telling(self, handle, outcome):
    told.append(outcome.trial.quality)
    if len(told) == 4:
        cluster.remove_node(worker, allow_graceful=False)
    tell(self, handle, outcome)


Search.tell = telling
try:
    grid, on_ray = {"l2": list(range(1, 13))}, {"engine": "ray", "address": cluster.address}
    found = rs.tune(rs.EASE, planted_log(), grid=grid, **on_ray).trials
    assert found["ndcg@20"].tolist() == told and found["ndcg@20"].notna().all()
    assert sorted(found["l2"]) == grid["l2"]
    try:
        rs.tune(rs.EASE, planted_log(), trial_gpus=1, **on_ray)
    except rs.SettingError as error:
        print(error)
finally:
    cluster.shutdown()
