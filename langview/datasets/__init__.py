"""Footage as people have it, read into takes. See docs/footage.md."""
