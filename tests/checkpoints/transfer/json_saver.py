"""Serialisers that write the JSON of LangGraph.js, and of LangGraph before msgpack."""

import json

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer


def as_javascript(message):
    fields = message.model_dump(include={"content", "id", "additional_kwargs", "response_metadata"})
    path = ["langchain_core", "messages", type(message).__name__]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": fields}


class JsonRows(JsonPlusSerializer):
    """Writes what LangGraph wrote before msgpack, or what LangGraph.js writes."""

    def __init__(self, dump_message):
        super().__init__()
        self.dump_message = dump_message

    def dumps_typed(self, value):
        def default(each):
            assert isinstance(each, BaseMessage)
            return self.dump_message(each)

        return "json", json.dumps(value, default=default).encode()
