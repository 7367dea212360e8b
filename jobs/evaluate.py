"""`langview evaluate` as a Ray job, with the same arguments. docs/cluster.md shows how to submit it."""

import sys

from langview.cli.main import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
