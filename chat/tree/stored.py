"""Reading the messages that the tree's rows point to, in checkpoints' channels or in pending writes."""

from collections.abc import Collection, Sequence

from chat.messages.message import Message, read_item, read_write
from chat.models import MessageNode, MessageRevision
from checkpoints.models import CheckpointHeader
from checkpoints.store.reader import Reader
from threadfold.errors import BrokenChain

NOT_A_MESSAGE = Message("system", "")
Pointer = MessageNode | MessageRevision


class StoredMessages:
    """The messages behind some pointers, read in a few queries. `more_headers` are loaded with theirs."""

    def __init__(self, reader: Reader, pointers: Sequence[Pointer], more_headers: Collection[int]) -> None:
        self._reader = reader
        ids = {pointer.header_id for pointer in pointers}.union(more_headers)
        self.headers = reader.by_id(ids)

        workflow = reader.workflow
        places = [(self.header(each.header_id), each.position) for each in pointers if not each.write_id]
        if places and not workflow.message_channel:  # its first message came after the row was read
            workflow.refresh_from_db(fields=["message_channel"])
        self._items = reader.items(workflow.message_channel, places)

        writes = {each.write_id: self.header(each.header_id) for each in pointers if each.write_id}
        written = reader.written(writes) if writes else {}
        self._written = {write_id: read_write(item) for write_id, item in written.items()}

    def message(self, pointer: Pointer) -> Message:
        if pointer.write_id:
            return self._written[pointer.write_id][pointer.position] or NOT_A_MESSAGE
        return read_item(self._items[pointer.header_id, pointer.position]) or NOT_A_MESSAGE

    def header(self, header_id: int) -> CheckpointHeader:
        if header := self.headers.get(header_id):
            return header
        name = self._reader.headers.filter(parent=header_id).values_list("parent_ts", flat=True).first()
        raise BrokenChain(
            f"Checkpoint {name or f'with row id {header_id}'}, which holds a message, is missing."
        )
