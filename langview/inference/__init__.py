"""Running models over clips: `executor.Executor` runs each `stage.Stage`, in this process or on Ray Data."""
