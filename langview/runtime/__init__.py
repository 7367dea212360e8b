"""Where work runs: the Ray cluster, its hardware, and what is said meanwhile. Ray is imported only once it is used."""

from langview.runtime.cluster import connect, current_hardware, is_connected, joins_a_cluster
from langview.runtime.progress import hush, is_verbose
from langview.runtime.ray_internals import disconnect

__all__ = ["connect", "current_hardware", "disconnect", "hush", "is_connected", "is_verbose", "joins_a_cluster"]
