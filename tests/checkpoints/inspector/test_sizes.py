import random

import pytest

from checkpoints.inspector.sizes import Sizes, storage
from checkpoints.models import CheckpointBlob, CheckpointChunk, CheckpointHeader, CheckpointWrite
from tests.support.api import Api, command
from tests.support.graphs import echo, say


@pytest.mark.parametrize(
    ("stored", "full", "saving"),
    [
        (190_000, 126_000_000, "660× smaller"),
        (1, 12_345, "12,000× smaller"),
        (10, 25, "2.5× smaller"),
        (12, 10, "1.2× larger"),
        (100, 101, "the same size"),
        (0, 0, ""),
    ],
)
def test_the_saving_is_a_factor(stored, full, saving):
    assert Sizes(blobs=stored, full_snapshots=full).saving == saving


def test_every_row_is_counted_for_its_owner_and_stats_lists_the_largest(api, saver, django_user_model):
    assert "Stored                  0 bytes" in command("stats")
    bob = Api(django_user_model.objects.create_user("bob"))
    bob.create(title="Small \x1b[2J").put("1", None, {"x": 1})
    small = storage(0).sizes.total
    say(echo.compile(saver), random.Random(1).randbytes(20_000).hex())
    rows = [
        row.data
        for model in (CheckpointBlob, CheckpointChunk, CheckpointWrite)
        for row in model.objects.all()
    ]
    everything = sum(map(len, rows)) + sum(len(header.body) for header in CheckpointHeader.objects.all())
    assert CheckpointChunk.objects.exists()
    found = storage(2)
    assert found.sizes.total == everything
    assert [(owner, own.total) for owner, own in found.owners] == [
        (api.user, everything - small),
        (bob.user, small),
    ]
    printed = command("stats")
    assert printed.index("of ada") < printed.index("of bob")
    assert "× smaller" in printed
    assert "\x1b" not in printed
    assert "bob" not in command("stats", "--top", 1)
