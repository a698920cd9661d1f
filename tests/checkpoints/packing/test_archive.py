from hypothesis import given
from hypothesis import strategies as st

from checkpoints.encoding.codec import ChunkList
from checkpoints.packing import archive
from threadfold import chunks
from threadfold.values import hash64, pack

numbers = st.integers(0, 2**63 - 1)
ids = st.text(max_size=17) | st.uuids().map(str) | st.uuids().map(lambda each: str(each).upper())
chunk_lists = st.builds(ChunkList, st.lists(st.integers(1, 10**6)), st.integers(0, 2**32), st.binary())
rows = st.fixed_dictionaries(
    {
        "id": numbers,
        "parent_id": st.none() | numbers,
        "thread_ts": ids,
        "parent_ts": st.none() | ids,
        "task_id": st.binary(),
        "body": st.binary(min_size=1, max_size=3),
        "data": st.binary() | chunk_lists,
        "key": numbers,
        "ident": numbers,
        "digest": numbers,
        "asks": st.none() | st.booleans(),
    }
)


def round_trip(columns):
    part = archive.Part(7, 1, True, {"table": columns})
    stored = archive.encode(part)
    assert archive.decode(stored) == part
    return len(stored)


@given(st.lists(rows, min_size=1, max_size=8), st.sampled_from([1, 256]))
def test_any_rows_come_back_as_they_were(some, times):
    round_trip({name: [row[name] for row in some] * times for name in some[0]})


def test_hashes_that_follow_from_other_columns_take_no_space():
    keys = [0]
    for n in range(100):
        keys.append(hash64(pack([keys[-1] + (n == 50), n, 1])))
    assert round_trip({"key": keys[1:], "ident": [*range(100)], "digest": [1] * 100}) < 300
    pieces = [bytes([n]) for n in range(100)]
    digests = [*map(chunks.digest, pieces), b"a group's digest"]
    assert round_trip({"digest": digests, "data": [*pieces, ChunkList([1, 2], 3)]}) < 400
