"""LangView against its peers, side by side. docs/results.md gives the method and the figures."""
