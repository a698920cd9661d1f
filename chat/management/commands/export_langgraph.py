import os
from contextlib import closing
from typing import Any

from django.core.management import CommandError, CommandParser
from langgraph.checkpoint.serde.base import CipherProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from tqdm import tqdm

from chat.engine.store.copying import export_item, items_of
from chat.management.commands._langgraph import TransferCommand
from chat.models import StoreItem
from chat.models.sdk import EndUser
from checkpoints.transfer.exporting import export_thread
from checkpoints.transfer.sources import DATABASE_ERRORS
from checkpoints.transfer.targets import Target, open_target
from workflows.management.base import find_user
from workflows.models import Workflow

_IDENTITY_KEY = "langgraph_auth_user_id"  # where LangGraph's own server keeps it


class Command(TransferCommand):
    help = (
        "Copy a user's threads and store to a PostgresSaver or SqliteSaver database. "
        "Safe to stop and run again."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("url", help="postgresql://… or sqlite:///PATH; missing tables are created")
        whose = parser.add_mutually_exclusive_group(required=True)
        whose.add_argument("--user", help="whose workflows to copy")
        whose.add_argument("--end-users", action="store_true", help="copy those of every end user")
        # With nargs="*", Python 3.11 takes an empty list at the URL, and refuses ids after `--user USER`.
        ids = parser.add_argument(
            "ids",
            nargs="+",
            type=int,
            metavar="WORKFLOW",
            help="a workflow's id (default: all, and the store)",
        )
        ids.required, ids.default = False, []

    def handle(self, *, url: str, user: str | None, ids: list[int], **options: Any) -> None:
        if user:
            owner = find_user(user)
            identities, owned = {owner.pk: ""}, Workflow.objects.filter(owner=owner)
        else:
            identities = dict(EndUser.objects.values_list("pk", "identity"))
            owned = Workflow.objects.exclude(owner__threadfold_end_user=None)
        known = set(owned.values_list("pk", flat=True))
        if unknown := sorted(set(ids) - known):
            raise CommandError(
                f"No workflow of {user or 'an end user'} has the id {', '.join(map(str, unknown))}."
            )
        cipher = _cipher()
        try:
            with closing(open_target(url)) as target:
                target.cipher = cipher
                self._export_threads(target, sorted(set(ids) or known), identities)
                if not ids:
                    self._export_items(target, identities)
        except (*DATABASE_ERRORS, OSError) as error:
            raise CommandError(
                f"The target cannot be written as a LangGraph saver's database: {error}"
            ) from None
        self.fail_if_incomplete()

    def _export_threads(self, target: Target, ids: list[int], identities: dict[Any, str]) -> None:
        added, equal, secrets, larger = 0, 0, set(), []
        for workflow_id in tqdm(ids, unit=" workflows", disable=None):
            for workflow in Workflow.objects.filter(pk=workflow_id):
                with self.reporting("thread", workflow.thread_id):
                    identity = identities.get(workflow.owner_id)
                    exported = export_thread(target, workflow, {_IDENTITY_KEY: identity} if identity else {})
                    added += exported.added
                    equal += exported.checkpoints > 0 and not exported.has_more_there
                    if exported.has_more_there:
                        larger.append(repr(workflow.thread_id))
                    secrets |= exported.secrets
        self.stdout.write(f"Copied {added} checkpoints. {equal} threads are equal to their copies.")
        if larger:
            self.stdout.write(
                "These copies also hold checkpoints that are not here, such as deleted ones. To replace one, "
                f"delete the thread there and export it again: {', '.join(larger)}"
            )
        if secrets:
            self.stdout.write(f"Secrets were left out of the metadata, in: {', '.join(sorted(secrets))}.")

    def _export_items(self, target: Target, identities: dict[Any, str]) -> None:
        owners = set(StoreItem.objects.values_list("owner", flat=True).distinct()) & identities.keys()
        if owners:
            target.create_store()
        labels = {pk: each.replace("%", "%25").replace(".", "%2E") for pk, each in identities.items()}
        every_label = set(labels.values())
        for owner_id in owners:
            target.begin()
            for item in items_of(owner_id):
                # End users come to share one store, so a namespace must name its owner and nobody else.
                if (label := labels[owner_id]) and every_label.intersection(item.namespace) != {label}:
                    item = item._replace(namespace=(label, *item.namespace))
                    self.items["have their end user's identity put before their namespace"] += 1
                with self.reporting("item", "/".join([*item.namespace, item.key])):
                    self.items[export_item(item, target)] += 1
            target.commit()
        self.report_items()


def _cipher() -> CipherProtocol | None:
    """LangGraph's own, with the key in the variable that LangGraph reads."""
    if not os.environ.get("LANGGRAPH_AES_KEY"):
        return None
    try:
        return EncryptedSerializer.from_pycryptodome_aes().cipher
    except (ImportError, ValueError) as error:
        raise CommandError(str(error)) from None
