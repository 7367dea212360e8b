"""One Ray Data pipeline for every model that looks at clips: frames, then actors, then keyed parts."""
