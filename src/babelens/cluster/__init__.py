"""Running a model's work on Ray Data. Ray is imported only once there is work for it."""

from babelens.cluster.mapping import Cluster, Ray, on_ray
from babelens.cluster.session import LOCAL, ClusterError, looks_like_address
from babelens.cluster.worker import Worker

__all__ = ["LOCAL", "Cluster", "ClusterError", "Ray", "Worker", "looks_like_address", "on_ray"]
