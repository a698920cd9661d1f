"""The ASGI application."""

from typing import Any

from django.core.asgi import get_asgi_application

from config.cli import prepare_environment
from workflows.middleware.body_limit import BodyLimit

prepare_environment()
application: Any = BodyLimit(get_asgi_application())

from chat.runs.dispatch import start_janitor  # noqa: E402 (its models need Django to be set up)
from config.lifespan import Lifespan  # noqa: E402

application = Lifespan(application)
start_janitor()
