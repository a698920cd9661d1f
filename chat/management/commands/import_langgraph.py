from collections import defaultdict
from contextlib import closing
from typing import Any

from django.core.management import CommandError, CommandParser
from tqdm import tqdm

from chat.engine.auth import account_for
from chat.engine.store.copying import import_item
from chat.management.commands._langgraph import TransferCommand
from checkpoints.inspector.sizes import database_size
from checkpoints.transfer.importing import Imported, import_thread
from checkpoints.transfer.sources import DATABASE_ERRORS, Source, open_source
from threadfold.errors import Invalid
from workflows.limits import check_name
from workflows.management.base import find_user
from workflows.search import metadata


class Command(TransferCommand):
    help = (
        "Copy every thread of a PostgresSaver or SqliteSaver database, and the items of its store. "
        "Safe to stop and run again."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("url", help="postgresql://… or sqlite:///PATH; it is only read")
        parser.add_argument("--user", help="who will own what belongs to no identity")
        parser.add_argument(
            "--identity-key",
            metavar="KEY",
            help="give each thread to the end user in this key of its metadata",
        )
        parser.add_argument(
            "--identity-label",
            metavar="N",
            type=int,
            help="give each item of the store to the end user in label N of its namespace, counting from 1",
        )

    def handle(
        self,
        *,
        url: str,
        user: str | None,
        identity_key: str | None,
        identity_label: int | None,
        **options: Any,
    ) -> None:
        if not (user or identity_key or identity_label):
            raise CommandError("Say who will own the workflows, with --user or --identity-key.")
        if identity_label is not None and identity_label < 1:
            raise CommandError("--identity-label counts from 1.")
        self._user = find_user(user) if user else None
        try:
            with closing(open_source(url)) as source:
                size_before = database_size()
                self._import_threads(source, identity_key)
                self._import_items(source, identity_label)
                growth = database_size() - size_before
                megabytes = f"{growth / 1e6:,.2f}" if growth >= 10_000 else "under 0.01"
                self.stdout.write(
                    f"Size before: {source.size() / 1e6:,.2f} MB. Size after: {megabytes} MB added here."
                )
        except DATABASE_ERRORS as error:
            raise CommandError(
                f"The source cannot be read as a LangGraph saver's database: {error}"
            ) from None
        self.fail_if_incomplete()

    def _import_threads(self, source: Source, identity_key: str | None) -> None:
        threads, added, with_identity = source.threads(), 0, 0
        remarks: dict[str, list[str]] = defaultdict(list)  # the threads that each is about
        with tqdm(total=sum(count for _, count in threads), unit=" checkpoints", disable=None) as progress:
            for thread_id, _ in threads:
                with self.reporting("thread", thread_id):
                    labels = _labels(source, thread_id, identity_key)
                    identity = labels.get(identity_key) if identity_key else None
                    owner = self._owner(identity, f"Its metadata has no {identity_key or '--identity-key'}.")
                    imported = import_thread(source, thread_id, owner.pk, progress.update)
                    _label(imported, labels)
                    added += imported.added
                    with_identity += identity is not None
                    for remark in imported.remarks:
                        remarks[remark].append(thread_id)
        equal = len(threads) - self.failures["thread"]
        self.stdout.write(f"Copied {added} checkpoints. {equal} threads are equal to the source.")
        if identity_key:
            self.stdout.write(f"{with_identity} of them belong to the end user in their {identity_key}.")
        for remark, thread_ids in remarks.items():
            self.stdout.write(f"{remark}\n  {len(thread_ids)} threads: {', '.join(map(repr, thread_ids))}")

    def _import_items(self, source: Source, label: int | None) -> None:
        for item in source.items():
            with self.reporting("item", "/".join([*item.namespace, item.key])):
                identity = item.namespace[label - 1] if label and label <= len(item.namespace) else None
                owner = self._owner(identity, "No label of its namespace is named by --identity-label.")
                self.items[import_item(item, owner.pk)] += 1
        self.report_items()

    def _owner(self, identity: Any, why_none: str) -> Any:
        if identity is not None:
            return account_for(str(identity))
        if self._user is None:
            raise Invalid(f"{why_none} Pass --user to say who will own it.")
        return self._user


def _labels(source: Source, thread_id: str, identity_key: str | None) -> dict[str, Any]:
    """A thread's graph, assistant and identity, from the last checkpoint that names each."""
    found: dict[str, Any] = {}
    for each in source.metadata(thread_id):
        for key in filter(None, ("graph_id", "assistant_id", identity_key)):
            value = each.get(key)
            if value in (None, ""):
                continue
            if key == identity_key and type(value) not in (str, int):
                raise Invalid(f"Its {key} is neither text nor a whole number.")
            if key == identity_key and str(found.get(key, value)) != str(value):
                raise Invalid(f"Its checkpoints differ in {key}, and two identities cannot share a thread.")
            found[key] = value
    check_name("graph_id", str(found.get("graph_id")))
    return found


def _label(imported: Imported, labels: dict[str, Any]) -> None:
    """What has been set here since an earlier import stays."""
    workflow = imported.workflow
    workflow.set_fields(metadata=metadata.patched(labels, workflow.metadata))
    if "graph_id" in labels and workflow.external is not False:
        workflow.set_fields(agent=str(labels["graph_id"]), external=False)
