"""An edit as a timeline that points at the original files, in the formats that editors import."""
