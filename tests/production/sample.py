"""A small database with every kind of row. After `threadfold migrate` on a new one, this writes its dump:

    threadfold shell -c "from tests.production.sample import make; make('tests/production/formats/3')"

It needs the `sqlite3` program. A dump that has been released is never changed.
"""

import json
import subprocess
from pathlib import Path
from unittest.mock import patch

from django.contrib.auth.models import User
from django.db import connection
from django.test import override_settings
from knox.models import AuthToken
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import Command

from chat.engine.store import OwnerStore
from checkpoints.packing import packing
from checkpoints.savers import DjangoSaver
from tests.support import graphs
from tests.support.api import Api, Thread, append, command, replace, said
from tests.support.graphs import put, say
from workflows.models import Workflow

SERDE = EncryptedSerializer.from_pycryptodome_aes(key=b"sixteen byte key")
NOTES = " ".join(map(str, range(5000)))
any_host = override_settings(ALLOWED_HOSTS=["*"])


def config(name):
    return {"configurable": {"thread_id": name}}


@any_host
def make(stem):
    api = Api(User.objects.create_user("ada"))
    chat = api.create(thread_id="chat")
    chat.say("Help me choose")
    chat.answer(chat.messages()[-1], 0)
    chat.say("Say an edit", replace_message_id=chat.messages()[0]["message_id"])
    posted, keys = api.create(thread_id="posted"), ["messages", "files", "odd"]
    posted.put(
        "1", None, {"messages": said("a", "b", "c"), "files": {"x": [1], "y": 1}, "odd": ["\ud800", 10**30]}
    )
    posted.put("2", "1", {"messages": said("a", "new", "c"), "files": {"x": [1, 2]}})
    posted.put_blobs("3", "2", [append("messages", said("d")), replace("messages", said("summary"))], keys)
    posted.put_blobs("4", "3", [], None)
    command("convert", "--to", "legacy", posted.id)
    saver = DjangoSaver(api.user)
    say(graphs.nested_approval.compile(saver), "hi", config("waiting"))
    for n in range(3):
        say(graphs.delta_echo.compile(saver), f"Say {n}", config("delta"))
    put(DjangoSaver(api.user, serde=SERDE), config("encrypted"), {"secret": ["kept"]})
    first = put(saver, config("chunked"), {"notes": NOTES, "keys": {"b": 1, "a": 1}})
    saver.put_writes(first, [("notes", f"{NOTES}!")], "task")
    put(saver, first, {"notes": f"{NOTES}!", "keys": {"c": 1, "b": 1, "a": 1}})
    approved = api.create(thread_id="approved", agent="notes", metadata={"user_id": "u-17"})
    approved.say("Note: buy milk")
    approved.say(resume={"decisions": [{"type": "approve"}]})
    User.objects.create_user("bob")
    api.call("POST", "shares/", {"workflow": approved.id, "user": "bob"}, 201)
    api.get("workflows/", q="milk")  # which fills the search index
    head = config("long")
    for n in range(260):  # an archive stores this many headers in another way
        head = put(saver, head, {"count": n})
    put(saver, config("deleted"), {"count": 1})
    saver.delete_thread("deleted")
    OwnerStore(api.user.pk).put(("notes",), "milk", {"bought": False})
    Path(f"{stem}.json").write_text(json.dumps(everything(api)) + "\n")
    with patch.object(packing, "PART_BYTES", 8000):
        command("pack", "--idle-for=0", api.thread("chunked").id)
    command("pack", "--idle-for=0", *Workflow.objects.exclude(pk=approved.id).values_list("pk", flat=True))
    AuthToken.objects.all().delete()
    # Python's own `iterdump` cannot read the search index's FTS5 table.
    Path(f"{stem}.sql").write_bytes(
        subprocess.check_output(["sqlite3", connection.settings_dict["NAME"], ".dump"])
    )


def everything(api):
    found = {}
    for workflow in api.get("workflows/")["results"]:
        routes = ("messages/", "tree/", "trace/", "checkpoints/")
        found[workflow["thread_id"]] = {
            **{name: workflow[name] for name in ("id", "title", "status")},
            **{route: Thread(api, workflow["id"]).get(route) for route in routes},
        }
    return found


@any_host
def read():
    """Prints what the API gives, then checks that the conversations can go on."""
    command("migrate")
    command("verify")
    api = Api(User.objects.get(username="ada"))
    print(json.dumps(everything(api)))
    saver = DjangoSaver(api.user)
    resumed = graphs.nested_approval.compile(saver).invoke(Command(resume="yes"), config("waiting"))
    assert resumed["messages"][-1].content == "You said yes"
    assert len(say(graphs.delta_echo.compile(saver), "Say 3", config("delta"))["messages"]) == 8
    assert DjangoSaver(api.user, serde=SERDE).get(config("encrypted"))["channel_values"] == {
        "secret": ["kept"]
    }
    api.thread("chat").say("Say more")
    assert api.thread("chat").texts() == ["Say an edit", "an edit", "Say more", "more"]
    assert [each["thread_id"] for each in api.get("workflows/", q="an edit")["results"]] == ["chat"]
    if Workflow.objects.filter(thread_id="long").exists():  # since format 3
        assert OwnerStore(api.user.pk).get(("notes",), "milk").value == {"bought": False}
    mix_with_new_rows(saver)
    command("verify")


def mix_with_new_rows(saver):
    """A checkpoint in chunks on top of the stored ones, then a copy and a removal of both kinds."""
    old = saver.get_tuple(config("chat"))
    values = {**old.checkpoint["channel_values"], "notes": NOTES}
    put(saver, old.config, values)
    saver.copy_thread("chat", "copy")
    saver.prune(["chat"])
    for name in ("chat", "copy"):
        assert saver.get(config(name))["channel_values"] == values
