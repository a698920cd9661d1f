"""The places in one conversation that a query finds, on every branch."""

from collections.abc import Iterator
from dataclasses import dataclass

from chat.search import subgraphs, texts
from chat.search.matching import Match, Matcher
from chat.search.subgraphs import InnerMessage
from chat.tree.conversation import Conversation
from chat.tree.entries import Entry
from chat.tree.versions import versions
from checkpoints.inspector import findable
from workflows.conf import options
from workflows.limits import check_name
from workflows.search.finding import LONGEST_QUERY

MOST = 100


@dataclass
class Place:
    """Where a text stands: in an `entry` of the conversation, inside a subgraph, or else in an error."""

    shown_at: str = ""
    entry: Entry | None = None
    inner: InnerMessage | None = None

    @property
    def head(self) -> str:
        """The last checkpoint of a branch that shows it."""
        return self.inner.subgraph.head if self.inner else self.shown_at

    @property
    def depth(self) -> int | None:
        """That of the message to open the branch at."""
        if self.inner:
            return self.inner.subgraph.depth
        return self.entry.node.depth if self.entry else None

    @property
    def message_id(self) -> str | None:
        if self.inner:
            return self.inner.message.id
        return self.entry.id if self.entry else None

    @property
    def kind(self) -> str:
        if self.inner:
            return self.inner.message.type
        return self.entry.type if self.entry else "error"


_Texts = Iterator[tuple[str, Place]]


@dataclass
class Hit:
    match: Match
    place: Place

    @property
    def rank(self) -> tuple[int, bool, bool]:
        """An agent's system prompt is alike in all its conversations, so it says least about this one."""
        return len(self.match.words), self.place.kind != "system", self.match.is_phrase


@dataclass
class Hits:
    found: list[Hit]  # in the order of the tree, then errors, then subgraphs' messages
    has_more: bool = False

    @property
    def best(self) -> Hit | None:
        return max(self.found, key=lambda hit: hit.rank, default=None)


def search(conversation: Conversation, query: str, *, only_best: bool = False) -> Hits:
    """The messages and errors that hold all the words. `only_best` lets it stop at that one.

    The list also finds a conversation whose words are spread over several messages, and then those are the
    hits. Failing both, it looks for the query as typed.
    """
    check_name("q", query, LONGEST_QUERY)
    if not query.strip():
        return Hits([])
    matcher, workflow = Matcher(query), conversation.workflow
    named = matcher.match(f"{workflow.title} {workflow.thread_id}")
    held = set(named.words if named else ())
    highest_rank = (len(matcher.words), True, True)
    whole: list[Hit] = []
    partial: list[Hit] = []
    as_typed: list[Hit] = []
    for places in (_shown(conversation), _replaced(conversation)):
        for text, place in places:
            if match := matcher.match(text):
                held |= match.words
                hit = Hit(match, place)
                if match.words == matcher.words:
                    whole.append(hit)
                elif len(partial) <= MOST:
                    partial.append(hit)
                if len(whole) > MOST or (only_best and hit.rank == highest_rank):
                    break
            if not whole and len(as_typed) <= MOST and (match := matcher.match_as_typed(text)):
                as_typed.append(Hit(match, place))
        if whole:
            break
    found = whole or (partial if held == matcher.words else []) or as_typed
    return Hits(found[:MOST], len(found) > MOST)


def _shown(conversation: Conversation) -> _Texts:
    for entry, text in texts.with_texts(conversation, versions(conversation)):
        yield text, Place(conversation.fork_thread_ts(entry), entry)
    workflow = conversation.workflow
    for head, error in dict.fromkeys([*texts.run_errors(workflow), *findable.errors(workflow)]):
        yield error[: options.MAX_TEXT_LENGTH], Place(head)
    for inner in subgraphs.messages_after(conversation.reader, 0):
        yield texts.text_of(inner.message), Place(inner=inner)


def _replaced(conversation: Conversation) -> _Texts:
    """Texts that were later rewritten on every branch, as when an agent clears old results of tools."""
    stored = texts.stored_after(conversation, 0)
    if not any(entry.rewrite for entry in stored):
        return
    shown = {(entry.place, entry.digest) for entry in versions(conversation)}
    replaced = [entry for entry in stored if (entry.place, entry.digest) not in shown]
    heads = dict(conversation.reader.headers.filter(lineage=0).values_list("pk", "thread_ts"))
    for entry, text in texts.with_texts(conversation, replaced):
        yield text, Place(heads.get((entry.rewrite or entry.node).header_id, ""), entry)
