"""Using the pages as a browser without scripts does."""

import html
import re
from html.parser import HTMLParser

from chat.engine import lifecycle
from chat.models import Run


class _Fields(HTMLParser):
    """What a browser would send of a form that was left as it came."""

    def __init__(self, markup):
        super().__init__()
        self.values, self._textarea = {}, None
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "textarea":
            self._textarea, self.values[given["name"]] = given["name"], ""
        elif tag == "input" and (given.get("type") == "hidden" or "checked" in given):
            self.values[given["name"]] = given.get("value", "on")

    def handle_data(self, data):
        if self._textarea:
            self.values[self._textarea] += data.removeprefix("\n")

    def handle_endtag(self, tag):
        self._textarea = None


class Visitor:
    """Follows links and presses buttons, by their text."""

    def __init__(self, client):
        self.client = client

    def open(self, address, status=200):
        self.response = self.client.get(address, follow=True)
        assert self.response.status_code == status, self.response.text
        return self

    def links(self, text):
        found = re.findall(r'<a [^>]*?href="([^"]*)"([^>]*)>(.*?)</a>', self.response.text, re.S)
        return [html.unescape(href) for href, rest, inner in found if text in words(inner) + rest]

    def follow(self, text, which=0):
        return self.open(self.links(text)[which])

    def form(self, button):
        """The address and the fields of the last form that has this button."""
        found = []
        for start, inner in re.findall(r"(<form[^>]*>)(.*?)</form>", self.response.text, re.S):
            for tag, label in re.findall(r"(<button[^>]*>)(.*?)</button>", inner, re.S):
                if words(label) == button:
                    action = re.search(r'action="([^"]*)"', start)
                    pressed = dict(re.findall(r'name="([^"]*)"(?: value="([^"]*)")?', tag))
                    here = self.response.wsgi_request.get_full_path()
                    found.append((action[1] if action else here, _Fields(inner).values | pressed))
        assert found, f"There is no button {button!r} in: {self.text}"
        return found[-1]

    def press(self, button, status=200, **typed):
        """It waits for the run that this starts."""
        address, fields = self.form(button)
        self.response = self.client.post(address, fields | typed)
        for run in Run.objects.all():
            lifecycle.wait(run)
        if self.response.status_code == 302:
            return self.open(self.response.url, status)
        assert self.response.status_code == status, self.text
        return self

    def part(self, element_id):
        return words(
            re.search(
                rf'<section id="{element_id}".*?(?=<section id="step"|</main>)', self.response.text, re.S
            )[0]
        )

    @property
    def text(self):
        return words(self.response.text)


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())
