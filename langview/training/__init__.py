"""Fitting any torch model: one loop, one launcher on Ray Train, and one search on Ray Tune.

Nothing here knows what is being fitted. Only `launch`, `rendezvous`, `feed` and `sweep` import Ray.
"""
