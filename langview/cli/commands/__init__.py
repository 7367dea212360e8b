"""One module to a command. Each has a `register(app)`, and `cli.main` finds them all."""
