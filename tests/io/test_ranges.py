import io
import random

from hypothesis import given
from hypothesis import strategies as st

from langview.io.s3 import RangeReader

MIB = 1 << 20
DATA = random.Random(0).randbytes(16 * MIB)


def opened():
    asked = []

    def read_range(start, stop):
        asked.append(stop - start)
        return DATA[start:stop]

    return io.BufferedReader(RangeReader(read_range, len(DATA))), asked


@given(st.lists(st.tuples(st.none() | st.integers(0, len(DATA) + 9), st.integers(0, MIB))))
def test_any_seeks_and_reads_give_what_a_file_would(steps):
    (stream, _), file = opened(), io.BytesIO(DATA)
    for position, count in steps:
        if position is not None:
            assert stream.seek(position) == file.seek(position)
        assert stream.read(count) == file.read(count)


def test_a_whole_pass_fetches_each_byte_once_in_few_requests():
    stream, asked = opened()
    while stream.read(32768):
        pass

    assert sum(asked) == len(DATA)
    assert len(asked) <= 8


def test_a_look_here_and_there_fetches_little():
    stream, asked = opened()
    for position in (0, 15 * MIB, 7 * MIB):
        stream.seek(position)
        stream.read(1000)

    assert sum(asked) < MIB
