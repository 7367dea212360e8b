"""Fitting any torch model: one loop, one launcher on Ray Train, and one search on Ray Tune.

Nothing here knows what is being fitted. `loop` needs no Ray, so it runs in any process as it does in a worker.
"""
