"""Adapting a captioner to the training narrations. Only `task` imports torch."""
