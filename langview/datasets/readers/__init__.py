"""Readers of the files that users save or type: tables, subtitles, calibrations and scores."""
