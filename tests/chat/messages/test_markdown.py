import re

import pytest
from markdown_it.parser_inline import ParserInline

from chat.messages.markdown import page_budget
from chat.templatetags.threadfold import markdown

COSTLY = {
    "a long link used often": "[a]: /" + "x" * 24_000 + "\n\n" + "[a] " * 6_400,
    "a long link used 20 times": "[a]: /" + "x" * 24_000 + "\n\n" + "[a] " * 20,
    "brackets": "[" * 49_000,
    "open formulas": "\\(" * 24_000,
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
    assert page("[" * 20_000).count("[" * 20_000 + "</p>") == 40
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


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        ("So $x^2$ and \\(y_1\\).", ["inline", "inline"]),
        ("So $$x^2$$ and \\[y_1\\].", ["block", "block"]),
        ("It is\n$$\na\n=\n- b\n$$\nso.", ["block"]),
        ("> \\[\n> a \\iff b\n> \\]", ["block"]),
        ("1. First\n   $$\n   a*b*c\n   $$", ["block"]),
        ("It costs $5, and $x$ is unknown.", ["inline"]),
        ("面积是$x^2$平方米", ["inline"]),
    ],
)
def test_a_formula_becomes_mathml(text, formulas):
    html = markdown(text)
    assert [kind or "inline" for kind in re.findall(r'<math(?: display="(\w+)")?', html)] == formulas
    assert not re.search(r"<(h1|em|ul)|&gt;|\\", html)


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $6",
        "$5-$10, or $20/$30",
        "From 5$ to 6$.",
        "US$5 or CA$ 6",
        "Set $HOME/$USER and $PATH",
        "$\\frac{1$",
        "$\\unknown{x}$",
        "$\\newcommand{\\a}{xx}\\a$",
        "$$\\frac{",
    ],
)
def test_what_is_no_formula_stays_as_it_was_written(text):
    assert markdown(text).strip() == f"<p>{text}</p>"


def test_code_and_escaped_brackets_are_no_formulas():
    html = markdown("See \\[1\\], \\$x\\$ and `$y$`.\n\n```\n$$z$$\n```")
    assert "<math" not in html
    assert "See [1], $x$" in html


def test_a_formula_brings_no_markup_or_inline_style():
    html = markdown(r"$$\begin{aligned} a &= \text{<img src=x>} \end{aligned}$$ and $\bad{<b>}$")
    assert "<mtd data-style=" in html
    assert not re.search("<img|<b>| style=", html)
