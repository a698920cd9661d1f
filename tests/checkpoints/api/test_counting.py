import json

import ormsgpack
import pytest

from checkpoints.encoding.counting import check_msgpack_items
from threadfold.errors import Invalid
from threadfold.values import pack
from workflows.limits import parse_json

MANY = [{}] * 20_000


@pytest.fixture(autouse=True)
def low_limit(settings):
    settings.THREADFOLD_MAX_ITEMS = 1000


def test_utf_16_is_refused_since_its_items_could_not_be_counted():
    text = json.dumps(["\u2200", *MANY], ensure_ascii=False)  # one byte of this character is a quote's
    with pytest.raises(Invalid, match="not valid JSON"):
        parse_json("body", text.encode("utf-16"))


@pytest.mark.parametrize("size", [1, 3, 300])
def test_items_are_counted_after_an_extension_that_holds_no_msgpack(size):
    opens_a_long_string = ormsgpack.Ext(9, b"\xdb" * size)
    with pytest.raises(Invalid, match="1,000 items"):
        check_msgpack_items("body", pack([opens_a_long_string, MANY]))


def test_items_are_counted_inside_an_extension_but_not_inside_its_text():
    check_msgpack_items("body", pack([ormsgpack.Ext(0, pack("a" * 20_000))] * 2))
    with pytest.raises(Invalid, match="1,000 items"):
        check_msgpack_items("body", pack(ormsgpack.Ext(0, pack(MANY))))
