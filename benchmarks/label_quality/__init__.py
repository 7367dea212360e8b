"""How often each scorer prefers a view that is known to be better. docs/results.md gives the method."""
