import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, message_to_dict

from chat.messages.langchain import to_langchain
from chat.messages.message import preview, read
from chat.messages.parts import is_attachment, stored_hash

IMAGE = {"type": "image", "base64": "QUJD", "mime_type": "image/png"}
PDF = {"type": "file", "base64": "QUJD", "mime_type": "application/pdf", "extras": {"filename": "a.pdf"}}
REMOTE = {"type": "image", "url": "https://example.com/a.png"}
NOTES = {"type": "text-plain", "text": "notes", "mime_type": "text/plain"}
THOUGHT = {"type": "reasoning", "reasoning": "Hm."}
SOURCE = {"type": "citation", "url": "https://example.com", "title": "T"}
CITED = {"type": "text", "text": "So.", "annotations": [SOURCE]}
PNG_URL, PDF_URL = "data:image/png;base64,QUJD", "data:application/pdf;base64,QUJD"
SPELLINGS = [
    (IMAGE, {"type": "image_url", "image_url": {"url": PNG_URL, "detail": "low"}}),
    (IMAGE, {"type": "image_url", "image_url": PNG_URL}),
    (IMAGE, {"type": "input_image", "image_url": PNG_URL}),
    (IMAGE, {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}),
    (IMAGE, {"type": "image", "source_type": "base64", "mime_type": "image/png", "data": "QUJD"}),
    (IMAGE, {"type": "image", "mimeType": "image/png", "data": "QUJD"}),
    (IMAGE, {"type": "image", "url": "data:image/png,ABC"}),
    (REMOTE, {"type": "image", "source": {"type": "url", "url": REMOTE["url"]}}),
    (PDF, {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}}),
    (PDF, {"type": "input_file", "filename": "a.pdf", "file_data": "QUJD"}),
    (PDF, {"type": "document", "title": "a.pdf", "source": {"type": "base64", "data": "QUJD"}}),
    (PDF, {"type": "file", "mimeType": "application/pdf", "data": "QUJD", "metadata": {"filename": "a.pdf"}}),
    ({"type": "file", "file_id": "f"}, {"type": "file", "source_type": "id", "id": "f"}),
    (NOTES, {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "notes"}}),
    (
        {"type": "audio", "base64": "QUJD", "mime_type": "audio/wav"},
        {"type": "input_audio", "input_audio": {"data": "QUJD", "format": "wav"}},
    ),
    (THOUGHT, {"type": "thinking", "thinking": "Hm.", "signature": "s"}),
    (THOUGHT, {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]}),
    ({"type": "reasoning"}, {"type": "redacted_thinking", "data": "x"}),
    (CITED, {"type": "output_text", "text": "So.", "annotations": [{**SOURCE, "type": "url_citation"}]}),
    (CITED, {"type": "text", "text": "So.", "citations": [{**SOURCE, "type": "web_search_result_location"}]}),
    ({"type": "non_standard", "value": {"type": "map", "text": "x"}}, {"type": "map", "text": "x"}),
]


@pytest.mark.parametrize(("standard", "spelled"), SPELLINGS)
def test_each_spelling_reads_as_the_standard_block(standard, spelled):
    one, other = (read({"role": "assistant", "content": [block]}) for block in (standard, spelled))
    assert one.parts == other.parts == [standard]
    assert one.content == (standard["text"] if standard["type"] == "text" else "")
    assert one.digest == other.digest != read({"role": "assistant", "content": one.content}).digest


def test_a_replys_other_fields_are_read_and_survive_langchain():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 5}
    stored = {"role": "assistant", "content": "So.", "name": "ann", "model": "m", "usage": usage}
    cited = [{"type": "url_citation", "url_citation": {"url": SOURCE["url"], "title": "T"}}]
    message = read({**stored, "created_at": 86_400, "reasoning_content": "Hm.", "annotations": cited})
    converted = to_langchain(message, "id")
    for each in (message, *map(read, (converted.model_dump(), dumpd(converted), message_to_dict(converted)))):
        assert (each.parts, each.name, each.model) == ([THOUGHT, CITED], "ann", "m")
        assert each.usage == {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        assert each.created_at == datetime(1970, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize("kind", [HumanMessage, AIMessage])
def test_langchain_js_says_the_type_only_in_the_class(kind):
    metadata = {"tokenUsage": {"promptTokens": 2, "completionTokens": 3, "totalTokens": 5}}
    fields = {"content": "hi", "response_metadata": metadata}
    message = read({"lc": 1, "id": ["langchain_core", "messages", kind.__name__], "kwargs": fields})
    assert (message.type, message.content) == ("user" if kind is HumanMessage else "agent", "hi")
    assert message.usage["total_tokens"] == 5


def test_a_preview_has_no_fences():
    assert preview("Run:\n```python\nprint(1)\n```\n~~~\nok\n~~~", 99) == "Run: print(1) ok"


SPELLED = {word for word in json.dumps(SPELLINGS).split('"') if word.strip(" :,{}[]")}
WORDS = st.sampled_from(sorted(SPELLED | {"tool_use", "server_tool_result", "refusal", "args", "\ud800"}))
ANYTHING = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)
BLOCKS = st.builds(
    lambda pair, changes: {**pair[1], **changes}, st.sampled_from(SPELLINGS), st.dictionaries(WORDS, ANYTHING)
)


@examples(max_examples=60)
@given(st.lists(BLOCKS, max_size=3), st.dictionaries(st.sampled_from(["usage", "created_at"]), ANYTHING))
def test_a_malformed_block_is_still_one_part(blocks, fields):
    message = read({"role": "assistant", "content": blocks, **fields})
    assert len(message.parts) == len(blocks)
    again = read({"role": "assistant", "content": blocks})
    assert (message.digest, message.key_digest) == (again.digest, again.key_digest)
    for part in filter(is_attachment, message.parts):
        assert stored_hash(part) or part.get("url") or part["file_id"]


@pytest.mark.parametrize(("limit", "opened"), [(100, True), (10, False)])
def test_a_text_past_the_limit_is_not_opened_as_json(settings, limit, opened):
    settings.THREADFOLD_MAX_TEXT_LENGTH = limit
    text = '{"question": "Which?", "options": ["A", "B"]}'
    [call] = read({"role": "assistant", "tool_calls": [{"name": "f", "args": text}]}).tool_calls
    assert isinstance(call["args"], dict) is opened
    assert bool(read({"role": "tool", "content": text}).question) is opened
