"""Measures of text, as plain functions."""
