"""Encoders, which turn frames into the tokens that the selector and the step model read."""
