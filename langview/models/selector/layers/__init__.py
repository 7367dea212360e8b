"""The selector as torch modules, with their losses."""
