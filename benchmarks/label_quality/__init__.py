"""How often each scorer prefers a view that is known to be better. docs/label-quality.md gives the method."""
