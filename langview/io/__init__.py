"""Local paths, S3 and other stores behind one class. No other module knows the difference."""

from langview.io.location import Entry, Location, PathLike

__all__ = ["Entry", "Location", "PathLike"]
