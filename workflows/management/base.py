"""What the management commands share."""

from collections.abc import Iterator
from typing import Any

from django.contrib.auth import get_user_model
from django.core.management import BaseCommand, CommandError, CommandParser, call_command
from django.db.migrations.executor import MigrationExecutor
from tqdm import tqdm

from threadfold.errors import ThreadfoldError, Unavailable
from workflows.db import connections
from workflows.models import Workflow

_APPS = ("workflows", "checkpoints", "chat")


class ThreadfoldCommand(BaseCommand):
    """Checks that the database is ready, and reports a refusal without a traceback."""

    # To most commands, an empty database is the wrong one: they would report that all is well.
    sets_up_empty_database = False

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            with connections.explaining():
                self._prepare_database()
                return super().execute(*args, **options)
        except Unavailable as error:  # the driver's words name the host, which an operator may see
            raise CommandError(f"The database cannot be used: {error.__cause__ or error}") from error
        except ThreadfoldError as error:
            raise CommandError(str(error)) from error

    def _prepare_database(self) -> None:
        with connections.one_process_at_a_time():
            executor = MigrationExecutor(connections.current())
            ours = [node for node in executor.loader.graph.leaf_nodes() if node[0] in _APPS]
            if not executor.loader.applied_migrations:
                if not self.sets_up_empty_database:
                    raise CommandError(
                        f"The database {connections.current().settings_dict['NAME']} is empty. Check "
                        "THREADFOLD_HOME and DATABASE_URL, or run `threadfold migrate` to start a new one."
                    )
                call_command("migrate", verbosity=0)
            elif executor.migration_plan(ours):
                raise CommandError("The database lacks migrations. Run the migrate command first.")


class WorkflowsCommand(ThreadfoldCommand):
    """A command that takes the ids of some workflows, or none for all."""

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "ids", nargs="*", type=int, metavar="WORKFLOW", help="a workflow's id (default: all)"
        )

    def workflows(self, ids: list[int]) -> Iterator[Workflow]:
        known = set(Workflow.objects.values_list("pk", flat=True))
        if unknown := sorted(set(ids) - known):
            raise CommandError(f"No workflow has the id {', '.join(map(str, unknown))}.")
        for workflow_id in tqdm(sorted(set(ids) or known), unit=" workflows", disable=None, leave=False):
            yield from Workflow.objects.filter(pk=workflow_id)


def find_user(name: str) -> Any:
    users = get_user_model()
    try:
        return users._default_manager.get_by_natural_key(name)
    except users.DoesNotExist:
        raise CommandError(f"There is no user named {name!r}. `token {name} --create` makes one.") from None
