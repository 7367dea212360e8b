"""Training any torch model. A `spec.TrainSpec` says what to train; `trainer.fit` and `sweep.Sweep` do it.

Nothing here knows what is being trained. `loop` needs no Ray, so it runs in any process as it does in a worker.
"""
