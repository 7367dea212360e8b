"""The selector: encoders, heads, losses, and the portable folder. `state` and `card` need no torch."""
