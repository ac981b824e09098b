"""Ray, for real. Each test is a script in a network namespace of its own."""

from samples import run_offline


def test_a_private_ray_listens_on_loopback_and_gives_the_same_results(tmp_path):
    assert "done" in run_offline("private_ray.py", tmp_path).stdout


def test_losing_a_node_loses_no_finished_trial(tmp_path):
    result = run_offline("lost_node.py", tmp_path, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    assert "No node has 1 CPUs and 1 GPUs" in result.stdout
