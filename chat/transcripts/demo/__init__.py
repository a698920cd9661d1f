"""The conversations that a new installation starts with. `conversations.json` is a transcript file."""

import json
from importlib.resources import files
from typing import Any

from langgraph.checkpoint.base.id import uuid6

from chat.transcripts.demo import approval, failed_run
from chat.transcripts.formats.openai import parse
from chat.transcripts.importer import import_transcript
from checkpoints.encoding.json import from_json
from checkpoints.store.reader import Reader
from checkpoints.store.records import whole_record
from checkpoints.store.rewrite import convert
from checkpoints.store.writer import write


def create(owner: Any) -> None:
    for demo in json.loads(files(__name__).joinpath("conversations.json").read_text("utf-8")):
        workflow, _ = import_transcript(owner.pk, parse(demo))
        reader = Reader(workflow, None)
        if "plan" in demo and (head := reader.head()):
            state = {**reader.values(head), "plan": from_json(demo["plan"])}
            write(owner.pk, whole_record(workflow.thread_id, str(uuid6()), head.thread_ts, state))
            workflow.set_fields(agent="planner")
        if demo.get("both_forms"):
            convert(workflow, "legacy")
            convert(workflow, "blobs")
    failed_run.create(owner)
    approval.create(owner)
