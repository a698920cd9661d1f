"""Packing idle workflows while the server runs, if `THREADFOLD_PACK_AFTER_DAYS` is set."""

import logging
import threading
import time
from datetime import timedelta

from checkpoints.packing.packing import idle_workflows, pack
from threadfold.errors import BrokenChain, Unavailable
from workflows.conf import options
from workflows.db.connections import with_db_connection

logger = logging.getLogger("threadfold")
# The pause between rounds is the idle time, within these bounds. So a workflow that was unpacked to be read
# is not packed again at once.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 5, 3600


def start() -> None:
    if options.PACK_AFTER_DAYS > 0:
        threading.Thread(target=_keep_packing, name="threadfold-packing", daemon=True).start()


def _keep_packing() -> None:
    idle_seconds = timedelta(days=options.PACK_AFTER_DAYS).total_seconds()
    while True:
        try:
            pack_idle()
        except Unavailable:
            logger.warning("Packing waits for the database.")
        except Exception:
            logger.exception("Idle workflows could not be packed.")
        time.sleep(min(max(idle_seconds, _SHORTEST_PAUSE), _LONGEST_PAUSE))


@with_db_connection
def pack_idle() -> None:
    idle = idle_workflows(options.PACK_AFTER_DAYS)
    # In a random order, so that several servers seldom wait for the same workflow.
    for workflow_id in list(idle.order_by("?").values_list("pk", flat=True)):
        started = time.monotonic()
        try:
            pack(workflow_id, idle)
        except BrokenChain as error:
            logger.warning("Workflow %s was not packed: %s", workflow_id, error)
        time.sleep(time.monotonic() - started)  # requests get at least half of the time
