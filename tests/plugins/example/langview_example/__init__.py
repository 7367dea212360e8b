"""The worked example of docs/plugins.md."""
