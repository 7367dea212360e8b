"""From what captioners say to scores, and from scores to labels."""
