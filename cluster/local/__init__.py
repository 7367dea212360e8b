"""A Ray cluster and an S3 server on this machine, for trying jobs and for CI. Run `python -m cluster.local`."""
