from hypothesis import given
from hypothesis import strategies as st

from checkpoints.encoding.json import from_json
from checkpoints.inspector.differences import differences
from threadfold.values import item_of


def between(old, new):
    return [tuple(each) for each in differences((), from_json(old), from_json(new))]


def test_only_the_lines_that_differ_are_given():
    old = "\n".join(map(str, range(10_000)))
    new = old.replace("\n5000\n", "\nfive thousand\nand more\n").replace("\n5005\n", "\n")
    assert between(old, new) == [
        ((), "changed", "5000", "five thousand\nand more", 5001),
        ((), "removed", "5005", None, 5007),
    ]


def test_a_summary_replaces_messages_and_is_no_edit_of_one():
    a, b, c, summary = ({"id": name, "content": name} for name in "abcs")
    assert [each[:2] for each in between([a, b, c], [summary, c])] == [
        ((0,), "removed"),
        ((0,), "added"),
        ((1,), "removed"),
    ]


def test_types_count_and_the_order_of_keys_does_not():
    assert between({"a": {"x": 1}}, {"a": {"x": True}}) == [(("a", "x"), "changed", 1, True, None)]
    assert between([{"a": 1, "b": 2}], [{"b": 2, "a": 1}]) == []


def test_encrypted_values_of_one_length_differ():
    assert len(list(differences((), item_of("msgpack+aes", b"one"), item_of("msgpack+aes", b"two")))) == 1


@given(st.lists(st.sampled_from("abc"), min_size=2), st.lists(st.sampled_from("abc"), min_size=2))
def test_the_differences_of_a_text_rebuild_it(old, new):
    lines = list(old)
    for _, _, removed, added, line in between("\n".join(old), "\n".join(new)):
        gone = removed.split("\n") if removed else []
        assert lines[line - 1 : line - 1 + len(gone)] == gone
        lines[line - 1 : line - 1 + len(gone)] = added.split("\n") if added else []
    assert lines == new


data = st.recursive(
    st.sampled_from([None, 0, 2, "", "a", "a\nb"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "x"]), inner),
    max_leaves=6,
)


@given(data, data)
def test_there_is_a_difference_just_when_the_values_differ(old, new):
    assert bool(between(old, new)) == (old != new)
