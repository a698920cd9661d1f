"""The layers that a request passes through, outermost first."""

from typing import Any

import django

from config.handler import Handler


def layered() -> Any:
    django.setup(set_prefix=False)  # the imports below load models
    from checkpoints.api.shortcut import SaverShortcut
    from config.lifespan import Lifespan
    from workflows.middleware.body_limit import BodyLimit

    return Lifespan(BodyLimit(SaverShortcut(Handler())))
