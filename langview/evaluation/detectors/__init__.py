"""The detectors behind the hand-object, body area, joint count and snap angles baselines."""
