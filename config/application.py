"""The layers that a request passes through, outermost first."""

from typing import Any

from django.core.asgi import get_asgi_application


def layered() -> Any:
    django = get_asgi_application()  # this sets Django up, which the imports below need
    from checkpoints.api.shortcut import SaverShortcut
    from config.lifespan import Lifespan
    from workflows.middleware.body_limit import BodyLimit
    from workflows.middleware.quick_reads import QuickReads

    return Lifespan(BodyLimit(SaverShortcut(QuickReads(django))))
