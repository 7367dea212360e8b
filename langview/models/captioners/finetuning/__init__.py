"""Adapting a captioner to the training narrations. Only `learner` and `task` import torch."""
