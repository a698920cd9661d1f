"""Reading a conversation in batches that fit in memory, however large its checkpoints are."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_MOST_BYTES = 128 * 2**20


def batches_by_size(sized: Iterable[tuple[T, int, int]], most: int) -> Iterator[list[T]]:
    """Each thing comes with its checkpoint's id and size. A batch reads each checkpoint once."""
    batch: list[T] = []
    sizes: dict[int, int] = {}
    for thing, checkpoint_id, size in sized:
        is_too_large = checkpoint_id not in sizes and sum(sizes.values()) + size > _MOST_BYTES
        if batch and (len(batch) == most or is_too_large):
            yield batch
            batch, sizes = [], {}
        batch.append(thing)
        sizes[checkpoint_id] = size
    if batch:
        yield batch
