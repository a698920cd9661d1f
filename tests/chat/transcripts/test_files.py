"""Cutting files and ZIPs into conversations."""

import io
import json
import re
import tracemalloc
import zipfile

import pytest

from chat.transcripts import jsonstream, zips
from chat.transcripts.files import File
from chat.transcripts.transcript import Transcript
from tests.support import exports
from tests.support.exports import PNG, zipped
from threadfold.errors import Invalid


def talk(name):
    return {"id": name, "messages": [{"role": "user", "content": 'é "\ud83d', "n": [10**30, -1.5e-9, True]}]}


A, B, C = (json.dumps(talk(name)) for name in "abc")


def read(contents):
    """The id of each conversation, and the text of anything else."""
    contents = contents if isinstance(contents, bytes) else contents.encode()
    return [
        what.thread_id if isinstance(what, Transcript) else f"{where}: {what}"
        for where, what in File("F", io.BytesIO(contents), len(contents))
    ]


@pytest.mark.parametrize("chunk", [1, 2, 7, 50, 1000])
def test_it_makes_no_difference_where_a_read_ends(monkeypatch, chunk):
    monkeypatch.setattr(jsonstream, "_CHUNK", chunk)
    bare = talk("a")["messages"]
    text = f"[ {A} ,\n {B}]\n{{bad\n\n{json.dumps(bare, indent=8)}\n\ufeff{C}"
    found = [(position, data) for position, data, _ in jsonstream.conversations(io.StringIO(text))]
    position, error = found.pop(2)
    assert isinstance(error, Invalid)
    assert (position, str(error).partition(" at ")[2]) == (
        "line 3",
        "line 3, column 2. Reading goes on at line 5.",
    )
    assert [data for _, data in found] == [talk("a"), talk("b"), bare, talk("c")]


@pytest.mark.parametrize(
    "bad", ['{"messages": [', '[{"role": "user"},', '[{"role": "us', "[", "[1, 2", "oops", '{"x": 1}']
)
def test_a_bad_line_takes_no_other_with_it(bad):
    found = read("\n".join([A, bad, B, C]))
    assert [each for each in found if len(each) == 1] == ["a", "b", "c"]
    assert len(found) > 3


@pytest.mark.parametrize(("bad", "kept"), [("a", []), ("b", ["a"])])
def test_an_array_stops_at_a_syntax_error(bad, kept):
    *found, problem = read(json.dumps([talk(name) for name in "abc"], indent=2).replace(f'"{bad}"', bad))
    assert found == kept
    assert re.search(r"not valid JSON: .* at line \d+, column 11. Nothing after it was read.$", problem)


@pytest.mark.parametrize(("end", "cause"), [("", "it was cut off"), (f",{B[:20]}", "Nothing after it")])
def test_a_file_that_was_cut_off_says_so(end, cause):
    first, problem = read(f"[{A}{end}")
    assert first == "a"
    assert cause in problem


@pytest.mark.parametrize(
    "contents",
    [
        json.dumps([{"prompt": n} for n in range(1200)]),
        '{"prompt": 1}\n' * 800,
        "[10:00] Ada: hello\n" * 800,
        "role,content\nuser,hello\n",
        "role,content\nuser,café\n".encode("utf-16"),
        b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n1 0 obj\n[0 0 612 792]\n",
        PNG,
        f"<html>\n<script>\nvar jsonData = [{A}];\n</script>",
        "{\\rtf1 Hello}",
        zipped({"user.json": {"id": 1}, "chat.html": b"<p>"}),
    ],
    ids=["array", "lines", "log", "table", "table in UTF-16", "PDF", "image", "page", "RTF", "zip"],
)
def test_an_unknown_format_gets_one_message(load, contents):
    report = load(contents, fails=True)
    assert report.count("FILE") == report.count("FILE: This is not a chat export. Upload the ZIP") == 1
    assert "; 1 failed." in report


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b" \r\n", "The file is empty"),
        (b"[ ]", "holds no conversations"),
        (A.encode("utf-16"), "Save the file as UTF-8"),
        (b'{"role": "user"}\n{"role": "user"}', "It is a single message"),
        (zipped({"a.json": talk("a")})[:-4] + b"\1\0\0\0", "points outside it"),
        (zipped({"a.json": talk("a")})[:-30], "not downloaded whole"),
        (zipped({"a.json": talk("a")}, zipfile.ZIP_STORED).replace(b"user", b"USER"), "damaged here"),
        (zipped({"a.json": talk("a")}, zipfile.ZIP_BZIP2), "compressed in an unusual way"),
        (zipped({"a.json": b'[{"mapping": '}), "not valid JSON"),
        (zipped({"a.json": talk("a"), "more.zip": b""}), "more.zip: It is another ZIP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_names_what_is_wrong_with_a_file(contents, cause):
    assert cause in "".join(read(contents))


def test_a_byte_that_is_not_utf8_costs_only_its_conversation():
    first, problem, last = read(f"[{A},{B},{C}]".encode().replace(b'"b"', b'"\xe9"'))
    assert (first, last) == ("a", "c")
    assert f"conversation 2: The text at line 1, column {len(A) + 11} is not UTF-8" in problem


def test_a_zips_list_of_files_may_be_only_so_long(monkeypatch):
    monkeypatch.setattr(zips, "_LARGEST_READ", 100_000)
    [problem] = read(zipped({f"{n:0200}": b"" for n in range(500)}))
    assert "list of files is larger than the limit" in problem


def test_a_zip_is_read_as_it_was_downloaded(load, api):
    files = {
        "export/user.json": {"email": "ada@example.com"},
        "export/message_feedback.json": [{"content": "{}", "rating": "thumbs_up"}],
        "export/conversations-000.json": [exports.chatgpt_with_image()],
        "export/conversations-001.json": [talk("b")],
        "export/file-Ab1-view.png": PNG,
        "export/projects.json": [{"uuid": "p", "docs": ["Some words"]}],
        "export/chat.html": b"<p>",
        "__MACOSX/export/._user.json": b"\0\5",
    }
    report = load(zipped(files))
    assert report.startswith("Imported 2 conversations with 6 messages; 0 were already here; 0 failed.")
    assert re.findall(r"FILE, export/(\S+)$", report, re.MULTILINE) == ["projects.json"]
    assert report.count("('Trips')") == 1
    assert "An attachment is not in the export" in report
    image, _, plan = api.thread().messages()[-1]["parts"]
    assert api.client.get(image["url"]).getvalue() == PNG
    assert plan["extras"] == {"filename": "plan.pdf"}


def test_a_zip_may_inflate_only_so_far(settings):
    contents = zipped({"a.json": A.encode() + b" " * 5000, "b.json": B.encode() + b" " * 5000})
    assert read(contents) == ["a", "b"]
    settings.THREADFOLD_MAX_INFLATED_BYTES = 10_000
    assert read(contents) == ["F: The ZIP unpacks to more than the limit of 10,000 bytes."]


@pytest.mark.parametrize(
    ("limit", "note"),
    [("MAX_CHECKPOINT_BYTES", "too large together"), ("MAX_INFLATED_BYTES", "cannot be read from the ZIP")],
)
def test_an_attachment_past_a_limit_is_named_and_its_conversation_kept(load, settings, limit, note):
    setattr(settings, f"THREADFOLD_{limit}", 50_000)
    report = load(zipped({"c.json": [exports.chatgpt_with_image()], "file-Ab1.png": bytes(60_000)}))
    assert report.startswith("Imported 1 conversations")
    assert note in report


@pytest.mark.parametrize(("limit", "unit"), [("MAX_CHECKPOINT_BYTES", "bytes"), ("MAX_ITEMS", "items")])
def test_one_conversation_may_be_only_so_large(settings, monkeypatch, limit, unit):
    monkeypatch.setattr(jsonstream, "_CHUNK", 100)
    setattr(settings, f"THREADFOLD_{limit}", 1000)
    problem, other = read(json.dumps({"messages": [], "x": [0] * 5000}) + "\n" + B)
    assert f"larger than the limit of 1,000 {unit}" in problem
    assert other == "b"


@pytest.mark.parametrize("form", ["array", "lines", "zip"])
def test_memory_does_not_grow_with_the_file(form):
    one = json.dumps({"id": "t", "messages": [{"role": "user", "content": "x" * 100_000}]})
    contents = ("\n".join([one] * 200) if form == "lines" else f"[{','.join([one] * 200)}]").encode()
    contents = zipped({"c.json": contents}) if form == "zip" else contents
    file = File("F", io.BytesIO(contents), len(contents))
    tracemalloc.start()
    try:
        progress = [file.progress for _, what in file if isinstance(what, Transcript)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(progress) == 200
    assert progress[99] == pytest.approx(0.5, abs=0.01)
    assert peak < 4_000_000  # of 20 MB
