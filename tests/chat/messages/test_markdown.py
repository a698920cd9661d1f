import pytest
from markdown_it.parser_inline import ParserInline

from chat.messages.markdown import page_budget
from chat.templatetags.threadfold import markdown

COSTLY = {
    "a long link used often": "[a]: /" + "x" * 24_000 + "\n\n" + "[a] " * 6_400,
    "a long link used 20 times": "[a]: /" + "x" * 24_000 + "\n\n" + "[a] " * 20,
    "brackets": "[" * 49_000,
    "empty cells": "|a" * 300 + "\n" + "|-" * 300 + "\n" + "a\n" * 200,
}


@pytest.mark.parametrize("text", COSTLY.values(), ids=COSTLY)
def test_a_costly_text_is_shown_plain(text):
    assert markdown(text) == f'<p class="plain">{text}</p>'


def test_the_search_for_closing_brackets_is_cut_short(monkeypatch):
    steps, skip = [], ParserInline.skipToken
    monkeypatch.setattr(ParserInline, "skipToken", lambda *given: steps.append(skip(*given)))
    markdown("[" * 49_000)
    assert 0 < len(steps) <= 40_000


def test_the_texts_of_a_page_share_a_budget(api, monkeypatch):
    def page(text):
        thread = api.create()
        thread.put(
            "1", None, {"messages": [{"role": "assistant", "content": f"{n} {text}"} for n in range(40)]}
        )
        return api.client.get(f"/{thread.path}").content.decode()

    steps, skip = [], ParserInline.skipToken
    monkeypatch.setattr(ParserInline, "skipToken", lambda *given: steps.append(skip(*given)))
    api.client.force_login(api.user)
    assert page("[" * 20_000).count("[" * 20_000) == 40
    assert 0 < len(steps) <= 120_000
    assert page("- **One**, and [two](https://example.com).\n" * 40).count("<strong>One") == 1_600


def test_the_texts_of_a_page_share_its_highlighting():
    with page_budget():
        blocks = [markdown("```python\nimport os\n" + ("#" * 99 + "\n") * 100 + "```") for _ in range(12)]
    assert ['class="kn"' in html for html in blocks] == [True] * 9 + [False] * 3


def test_a_long_ordinary_reply_is_formatted_and_its_first_code_highlighted():
    section = "## Step\n\nSee **[the guide][g]**:\n\n|a|b|\n|-|-|\n|1|2|\n\n```python\nimport os\n```\n\n"
    html = markdown(section * 300 + "[g]: https://example.com/guide")
    assert html.count("<table") == html.count("example.com/guide") == html.count("<pre") == 300
    assert 0 < html.count('<span class="kn">') < 300
