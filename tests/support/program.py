"""Running the `langview` program as a user does."""

import json
import subprocess
import sys


def langview(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, "-m", "langview", *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def exported(work, table, *arguments):
    return [json.loads(line) for line in langview("export", work, table, *arguments).stdout.splitlines()]
