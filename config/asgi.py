"""The ASGI application, and the work that a server process does in the background."""

from config.application import layered
from config.cli import prepare_environment

prepare_environment()
application = layered()

from chat.engine import graphs  # noqa: E402 (their models need Django to be set up)
from chat.engine.dispatch import start_janitor  # noqa: E402
from checkpoints.packing import background as packing  # noqa: E402
from workflows.search.updating import start_in_background  # noqa: E402

graphs.load_all()
start_janitor()
start_in_background()
packing.start()
