from hypothesis import given
from hypothesis import strategies as st

from checkpoints.encoding import codec
from checkpoints.encoding.fields import pack_id, unpack_id
from threadfold.edits import APPEND, MERGE, SPLICE, WHOLE, apply, diff

items = st.sampled_from([b"\0a", b"\0b", b"\0c", b"\0d", b"null\0"])
entries = items | st.lists(items, max_size=8)
values = entries | st.dictionaries(items, entries)


@given(st.lists(values, min_size=1, max_size=8))
def test_folding_the_diffs_gives_every_state(states):
    folded = None
    for before, after in zip([None, *states], states, strict=False):
        if edit := diff(before, after):
            folded = apply(folded, codec.decode(codec.encode(edit)), in_place=True)
        assert repr(folded) == repr(after)  # the order of keys too


def test_an_append_holds_only_what_was_appended():
    assert diff([b"a"], [b"a", b"b"]) == [APPEND, 1, [b"b"]]
    assert diff({b"k": [b"a"], b"j": b"x"}, {b"k": [b"a", b"b"], b"j": b"x"}) == [
        MERGE,
        {b"k": [APPEND, 1, [b"b"]]},
        [],
        None,
    ]


def test_a_new_key_that_comes_first_does_not_list_the_others():
    before = {b"a": b"1", b"b": b"1", b"c": b"1"}
    assert diff(before, {b"new": b"1", **before}) == [MERGE, {b"new": [WHOLE, b"1"]}, [], [[3, 1], [0, 3]]]


def test_format_1s_order_of_keys_still_applies():
    assert list(apply({b"a": b"1", b"b": b"1"}, [MERGE, {}, [], [b"b", b"a"]])) == [b"b", b"a"]


def test_an_edit_and_a_sliding_window_hold_only_what_differs():
    assert diff([b"a", b"b", b"c"], [b"a", b"x", b"c"]) == [SPLICE, [[0, 1], b"x", [2, 1]]]
    assert diff([b"a", b"b", b"c"], [b"b", b"c", b"d"]) == [SPLICE, [[1, 2], b"d"]]


@given(st.text(min_size=15, max_size=17) | st.uuids().map(str) | st.uuids().map(str).map(str.upper))
def test_any_id_packs_and_unpacks(text):
    assert unpack_id(pack_id(text)) == text
