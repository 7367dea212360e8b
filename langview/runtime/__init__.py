"""Where work runs: the Ray cluster, its hardware, and what is said meanwhile. Ray is imported only once it is used."""

from langview.runtime.cluster import connect, current_hardware, is_connected, joins_a_cluster
from langview.runtime.progress import is_verbose, silence_loggers
from langview.runtime.ray_internals import disconnect

__all__ = [
    "connect",
    "current_hardware",
    "disconnect",
    "is_connected",
    "is_verbose",
    "joins_a_cluster",
    "silence_loggers",
]
