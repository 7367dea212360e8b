"""Ways of choosing a view, and the table that compares them."""
