"""The public verbs, one to a module. Each takes paths and settings, and returns a summary."""
