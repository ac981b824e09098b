"""Thin adapters to Lightning, Comet and MLflow. Ray is in `runtime.cluster`."""
