"""The process in which decord runs. It reads a request as JSON, and writes raw RGB frames."""

import json
import signal
import sys
import warnings


def main() -> None:
    warnings.simplefilter("ignore")  # anything on standard error is taken for a damaged file
    import decord

    decord.logging.set_level(decord.logging.ERROR)
    request = json.load(sys.stdin)
    width, height = request["shape"]
    reader = decord.VideoReader(request["path"], width=width, height=height, num_threads=1, fault_tol=0)
    last, picture = None, b""
    for number in request["numbers"]:
        if number != last:
            last, picture = number, reader[number].asnumpy().tobytes()
        sys.stdout.buffer.write(picture)
        sys.stdout.buffer.flush()
    signal.alarm(600)
    signal.pause()  # until the parent has read everything: an early exit would look like a crash


if __name__ == "__main__":
    main()
