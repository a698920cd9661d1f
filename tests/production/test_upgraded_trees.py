"""The message trees of the first release come out right, and keep the ids and keys that were."""

import json
from pathlib import Path

from django.contrib.auth.models import User
from django.test import override_settings

from tests.production.test_stored_data import restore
from tests.production.trees.record import names
from tests.support.api import Api, command
from tests.support.histories import HISTORIES, STABLE, read


@override_settings(ALLOWED_HOSTS=["*"])
def upgrade_and_print():
    command("migrate")
    api, found = Api(User.objects.get()), {}
    for name, history in HISTORIES.items():
        thread = api.thread(name)
        found[name] = {head: read(thread, head) for head in history.branches}, names(thread)
    print(json.dumps(found))


def test_released_trees_are_corrected_and_keep_their_names(threadfold, tmp_path):
    released = restore(Path(__file__).parent / "trees" / "443c4a4.sql", tmp_path / "home")
    program = "from tests.production.test_upgraded_trees import upgrade_and_print; upgrade_and_print()"
    for name, (branches, nodes) in json.loads(threadfold("shell", "-v0", "-c", program)).items():
        assert branches == HISTORIES[name].branches, name
        if name in STABLE:
            assert nodes == released[name], name
        elif name != "a key called data":  # there the first message was missing
            assert nodes[0] == released[name][0], name
