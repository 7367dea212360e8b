"""The pairwise viewing study."""
