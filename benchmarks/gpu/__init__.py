"""`python -m benchmarks gpu`: each installed engine on a model of the real size, with random weights."""
