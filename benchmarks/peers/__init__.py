"""LangView against its peers, side by side. docs/speed.md gives the method and the figures."""
