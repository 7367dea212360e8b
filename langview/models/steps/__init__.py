"""Step segmentation: its metrics, baselines and models."""
