"""Where the apps above this one register what they know of a workflow.

Each source is called with the workflow and the row id of the last checkpoint that has been read before,
or 0. It gives what came later, and may repeat what came earlier.
"""

from collections.abc import Callable, Iterable
from typing import Any

from workflows.models import Workflow

# Each gives texts whose words find the workflow.
texts: list[Callable[[Workflow, int], Iterable[str]]] = []

# Each gives every later checkpoint, oldest first: its row id, and the values from its graph's config.
configs: list[Callable[[Workflow, int], Iterable[tuple[int, dict[str, Any]]]]] = []
