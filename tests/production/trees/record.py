"""Writes `443c4a4.sql` and `.json`: the trees that the first release made of `tests.support.histories`.

Copy that module and this one into a checkout of the release, and on a new installation run:

    threadfold shell -c "from tests.production.trees.record import record; record('443c4a4')"
"""

import json
from pathlib import Path

from django.contrib.auth.models import User
from django.db import connection
from django.test import override_settings
from knox.models import AuthToken

from tests.support.api import Api, command
from tests.support.histories import HISTORIES


def names(thread):
    return [[node["key"], node["message_id"]] for node in thread.get("tree/")["nodes"]]


@override_settings(ALLOWED_HOSTS=["*"])
def record(stem):
    command("migrate")
    api = Api(User.objects.create_user("ada"))
    for name, history in HISTORIES.items():
        history.post(api.create(thread_id=name))
    Path(f"{stem}.json").write_text(json.dumps({name: names(api.thread(name)) for name in HISTORIES}) + "\n")
    AuthToken.objects.all().delete()
    Path(f"{stem}.sql").write_text("\n".join(connection.connection.iterdump()) + "\n")
