import base64
import zlib

from playwright.sync_api import expect

from tests.support.histories import agent


def square(side):
    """A real PNG, all of one colour."""

    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = chunk(b"IHDR", side.to_bytes(4) * 2 + bytes([8, 2, 0, 0, 0]))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\x30\x90\xc0" * side) * side))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")).decode()


def test_an_image_shows_a_file_downloads_and_reasoning_unfolds(page, api):
    asked = [
        {"type": "text", "text": "Is 2*3*4 in __init__.py?"},
        {"type": "image", "base64": square(120), "mime_type": "image/png"},
        {"type": "text-plain", "text": "24\n", "title": "notes.txt"},
    ]
    source = {"type": "citation", "url": "https://example.com", "title": "A guide", "cited_text": "It is 24."}
    reply = [
        {"type": "reasoning", "reasoning": "Multiply in turn."},
        {"type": "text", "text": "It is **24**.", "annotations": [source]},
        {"type": "image", "url": "https://example.com/far.png"},
        {"type": "hologram"},
    ]
    facts = {"model": "small-1", "usage": {"input_tokens": 1200, "output_tokens": 34}, "created_at": 1.7e9}
    thread = api.create()
    thread.put("1", None, {"messages": [{"role": "user", "content": asked}, agent(reply, **facts)]})
    page.goto(f"/workflows/{thread.id}/")

    expect(page.get_by_role("img", name="Attached image")).to_have_js_property("naturalWidth", 120)
    expect(page.get_by_text("Multiply in turn.")).to_be_hidden()
    page.get_by_text("Reasoning").click()
    expect(page.get_by_text("Multiply in turn.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="notes.txt").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("notes.txt", "24\n")
