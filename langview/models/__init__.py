"""The models that LangView runs and trains."""
