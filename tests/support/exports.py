"""Small exports in the shapes that other chat programs write."""

import base64
import io
import json
import zipfile

MAY_1 = 1714564800  # 2024-05-01, 12:00 UTC
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, contents in files.items():
            archive.writestr(name, contents if isinstance(contents, bytes) else json.dumps(contents))
    return buffer.getvalue()


def node(parent, role, content, minute=None, **fields):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    time = None if minute is None else MAY_1 + 60 * minute + 0.5
    message = {"author": {"role": role, "name": None}, "content": content, "create_time": time}
    return {"parent": parent, "message": {**message, "recipient": "all", **fields}}


def chatgpt(current="a1", **more):
    """The reply was regenerated and the question edited, but the first reply was open."""
    hidden = {"is_visually_hidden_from_conversation": True}
    mapping = {
        "a2": node("q", "assistant", "Try Porto.", 2),
        "root": {"parent": None, "message": None, "children": ["s"]},
        "s": node("root", "system", "", metadata=hidden),
        "q": node("s", "user", "Where to in May?", 0),
        "a1": node("q", "assistant", "Try Tromsø.", 1, metadata={"model_slug": "gpt-4o"}),
        "q2": node("s", "user", "Where to in June?", 3),
    }
    return {
        "conversation_id": "t",
        "title": "Trips",
        "create_time": MAY_1 - 1,
        "update_time": MAY_1 + 3600,
        "current_node": current,
        "mapping": {**mapping, **more},
    }


def chatgpt_with_image():
    image = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-Ab1"}
    content = {"content_type": "multimodal_text", "parts": [image, "Is this it?"]}
    files = [{"id": "file-Ab1", "name": "view.png"}, {"id": "file-Cd2", "name": "plan.pdf"}]
    return chatgpt("q3", q3=node("a1", "user", content, 4, metadata={"attachments": files}))


def claude():
    def message(uuid, parent, sender, text, **fields):
        linked = {"uuid": uuid, "parent_message_uuid": parent, "created_at": "2024-05-01T12:00:00.000000Z"}
        return {**linked, "sender": sender, "text": text, "content": [], "files": [], **fields}

    blocks = [
        {"type": "thinking", "thinking": "Look it up."},
        {"type": "tool_use", "name": "search", "input": {"q": "May"}},
        {"type": "tool_result", "name": "search", "content": [{"type": "text", "text": "Sunny"}]},
        {"type": "text", "text": "Porto.", "citations": [{"details": {"url": "https://example.com/p"}}]},
    ]
    attached = [{"file_name": "notes.txt", "extracted_content": "No flights"}]
    first = "00000000-0000-4000-8000-000000000000"
    return {
        "uuid": "t",
        "name": "Trips",
        "created_at": "2024-05-01T11:00:00Z",
        "updated_at": "2024-05-01T13:00:00Z",
        "chat_messages": [
            message("q", first, "human", "Where to?", attachments=attached, files=[{"file_name": "map.png"}]),
            message("a1", "q", "assistant", "Tromsø."),
            message("a2", "q", "assistant", "Not supported here. Porto.", content=blocks),
        ],
    }


def openwebui():
    image = {"type": "image", "url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"}
    thought = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> North?\n</details>\n'
    usage = {"prompt_tokens": 3, "completion_tokens": 4}
    tree = {
        "a2": {"parentId": "q", "role": "assistant", "content": "Porto.", "timestamp": MAY_1 + 9},
        "q": {"parentId": None, "role": "user", "content": "Where to?", "timestamp": MAY_1, "files": [image]},
        "a1": {"parentId": "q", "role": "assistant", "content": f"{thought}Tromsø.", "timestamp": MAY_1 + 1},
    }
    tree["a1"].update(model="llama3", usage=usage)
    tree = {key: {"id": key, "childrenIds": [], **each} for key, each in tree.items()}
    chat = {
        "title": "Trips",
        "params": {"system": "Be brief."},
        "timestamp": MAY_1 * 1000,
        "history": {"messages": tree, "currentId": "a1"},
        "messages": [tree["q"], tree["a1"]],
    }
    return {"id": "t", "title": "Trips", "created_at": MAY_1, "updated_at": MAY_1 + 60, "chat": chat}


def librechat(nested):
    def message(own, parent, text, **fields):
        ids = {"messageId": own, "parentMessageId": parent}
        return {**ids, "isCreatedByUser": own == "q", "text": text, **fields}

    call = {"id": "c", "name": "search", "args": '{"q": "May"}', "output": "Sunny"}
    parts = [
        {"type": "think", "think": "Look it up."},
        {"type": "tool_call", "tool_call": call},
        {"type": "text", "text": {"value": "Porto."}},
    ]
    first = message(
        "q", "00000000-0000-0000-0000-000000000000", "Where to?", createdAt="2024-05-01T12:00:00Z"
    )
    replies = [message("a1", "q", "Tromsø."), message("a2", "q", "", content=parts, model="gpt-4o")]
    messages = [{**first, "children": replies}] if nested else [first, *replies]
    return {"conversationId": "t", "title": "Trips", "recursive": nested, "messages": messages}


def sharegpt():
    turns = [
        ("human", "Where to?"),
        ("function_call", '{"name": "search", "arguments": {"q": "May"}}'),
        ("observation", "Sunny"),
        ("gpt", "Porto."),
    ]
    conversations = [{"from": speaker, "value": value} for speaker, value in turns]
    return {"id": "t", "system": "Be brief.", "tools": "[{}]", "conversations": conversations}


def anthropic():
    uses = [{"type": "tool_use", "id": key, "name": "search", "input": {"q": key}} for key in "cd"]
    results = [
        {"type": "tool_result", "tool_use_id": "c", "content": "Sunny"},
        {"type": "tool_result", "tool_use_id": "d", "content": "Down", "is_error": True},
        {"type": "text", "text": "Well?"},
    ]
    messages = [("user", "Where to?"), ("assistant", uses), ("user", results), ("assistant", "Porto.")]
    return {
        "id": "t",
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [{"role": role, "content": content} for role, content in messages],
    }
