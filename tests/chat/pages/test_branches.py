"""The tree and Compare."""

import re

import pytest

from chat.pages.word_diff import mark_differences
from chat.transcripts.formats.openai import parse
from chat.transcripts.importer import import_transcript
from tests.support.api import said


def tree_of(browser, user, parents):
    """Each row's indent and text, for messages that are given as {text: the text of its parent}."""
    messages = [{"id": text, "parent_id": parents[text], "role": "user", "content": text} for text in parents]
    workflow, _ = import_transcript(user.pk, parse(messages))
    rows, indent = [], -1
    page = browser.get(f"/workflows/{workflow.pk}/tree/").text
    for tag, text in re.findall(r'(</?ol)|<a id="row-[^>]* title="([^"]+)"', page):
        indent += {"<ol": 1, "</ol": -1, "": 0}[tag]
        rows += [(indent, text)] if text else []
    return rows


def test_siblings_have_one_indent_and_each_has_its_replies_beneath_it(browser, user):
    parents = {"ask": None, **dict.fromkeys("abcde", "ask"), "reply": "c", "x": "reply", "y": "reply"}
    assert tree_of(browser, user, parents) == [
        *[(0, "ask"), (1, "a"), (1, "b"), (1, "c")],
        *[(1, "reply"), (2, "x"), (2, "y")],
        *[(1, "d"), (1, "e")],
    ]


@pytest.mark.parametrize("sides", [("kept", "left"), ("left", "kept")], ids=["the older", "the newer"])
def test_many_forks_in_a_row_stay_narrow_and_show_each_message_once(browser, user, sides):
    parents = {f"{side} {n}": f"kept {n - 1}" if n else None for n in range(30) for side in sides}
    rows = tree_of(browser, user, parents)
    indents = {text: indent for indent, text in rows}
    assert sorted(text for _, text in rows) == sorted(parents)
    assert max(indents.values()) == 6
    assert all(indents[f"kept {n}"] == indents[f"left {n}"] for n in range(30))


@pytest.mark.parametrize(
    "marked",
    [
        ("Go by [slow night] train.", "Go by [fast] train."),
        ("<p>It is <b>[red]</b> [and] big</p>", "<p>It is <b>[blue]</b> big</p>"),
        ('<a title="a > b">Tom [&amp;] Jerry</a>', '<a title="c">Tom [&lt;] Jerry</a>'),
        ("So it is [<math><mi>x</mi></math>]", "So it is [<math><mi>y</mi></math>]"),
        ("我喜欢[茶]", "我喜欢[咖啡]"),
        ("[Take the first train out]", "[Boil water for the tea]"),
    ],
)
def test_the_words_that_differ_are_marked(marked):
    given = [re.sub(r"[][]", "", each) for each in marked]
    expected = tuple(each.replace("[", "<mark>").replace("]", "</mark>") for each in marked)
    assert mark_differences(*given) == expected


@pytest.mark.parametrize("text", ["a " * 20_001, "a" * 300_001], ids=["words", "characters"])
def test_a_very_long_text_is_not_compared(text):
    assert mark_differences(text, "b") is None


def test_compare_marks_words_and_says_which_messages_are_identical(browser, api):
    thread = api.create()
    for name, colour in (("1", "red"), ("2", "blue")):
        same = {"id": name, "role": "assistant", "content": "A fine choice."}
        thread.put(name, None, {"messages": [*said(f"Paint it <b>{colour}</b>"), same]})
    first, second = browser.get(f"/{thread.path}compare/?a=1&b=2").text.split('class="pair"')[1:]
    assert re.findall("&lt;b&gt;<mark>(.*?)</mark>", first) == ["red", "blue"]
    assert ("identical" in first, "identical" in second, "<mark>" in second) == (False, True, False)
