"""The long-term store answers as LangGraph's own do, for one owner at a time."""

import asyncio
from datetime import date
from typing import TypedDict

import pytest
from django.core.management import call_command
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from chat.engine.store import OwnerStore
from chat.models.store import StoreItem
from tests.support.graphs import T, put
from threadfold.errors import Invalid, TooLarge

pytestmark = pytest.mark.postgres

ITEMS = [
    (("notes", "ada"), "tea", {"text": "tea tea", "stars": 5, "about": {"kind": "drink"}, "tags": ["hot"]}),
    (("notes", "ada"), "boat", {"text": "boat", "stars": 10, "about": {"kind": "travel"}}),
    (("notes", "ada", "old"), "mixed", {"text": "tea boat boat", "stars": 2}),
    (("notes", "Ada"), "upper", {"text": "kale", "stars": 1}),
    (("notes", "adam"), "longer", {"text": "kale tea", "stars": 3}),
    (("n_tes", "%"), "wild", {"text": "kale kale tea", "stars": 4}),
]


def count_words(texts):
    return [[text.count(word) for word in ("tea", "boat", "kale")] for text in texts]


async def count_words_later(texts):
    return count_words(texts)


INDEX = {"dims": 3, "embed": count_words, "fields": ["text"]}


def filled(store):
    for item in ITEMS:
        store.put(*item)
    return store


def keys(items):
    return [item.key for item in items]


def test_searches_and_listings_are_those_of_langgraphs_own_store(user):
    ours, theirs = filled(OwnerStore(user.pk, INDEX)), filled(InMemoryStore(index=INDEX))
    filters = [None, {"stars": 5}, {"stars": {"$gt": 2, "$lte": 5}}, {"stars": {"$gte": 10}}]
    filters += [{"stars": {"$ne": 5}}, {"stars": {"$lt": 3}}, {"about": {"kind": "drink"}}, {"tags": ["hot"]}]
    for prefix in [(), ("notes",), ("notes", "ada"), ("notes", "ad"), ("n_tes",), ("n_tes", "%"), ("%",)]:
        for wanted in filters:
            assert set(keys(ours.search(prefix, filter=wanted))) == set(
                keys(theirs.search(prefix, filter=wanted))
            ), (prefix, wanted)
    for options in [{"limit": 4}, {"limit": 2, "offset": 1}, {"filter": {"stars": {"$lt": 5}}, "limit": 2}]:
        found, expected = (store.search((), query="tea", **options) for store in (ours, theirs))
        assert [each.score for each in found] == pytest.approx([each.score for each in expected])
        assert keys(found)[0] == keys(expected)[0]
    for options in [
        {},
        {"prefix": ("notes", "ada")},
        {"prefix": ("*", "ada")},
        {"suffix": ("ada", "*")},
        {"prefix": ("notes",), "suffix": ("old",)},
        {"max_depth": 1},
        {"limit": 2, "offset": 1},
    ]:
        assert ours.list_namespaces(**options) == theirs.list_namespaces(**options), options


def test_an_item_is_replaced_and_deleted_and_the_last_written_comes_first(user):
    store = filled(OwnerStore(user.pk))
    before = store.get(("notes", "ada"), "tea")
    store.put(("notes", "ada"), "tea", {"z": "\x00é", "a": date(2024, 5, 1)})
    after = store.get(("notes", "ada"), "tea")
    assert list(after.value.items()) == [("z", "\x00é"), ("a", "2024-05-01")]
    assert after.created_at == before.created_at < after.updated_at
    assert keys(store.search(("notes", "ada"), query="ignored without an index")) == ["tea", "mixed", "boat"]
    assert keys(store.search(("notes", "ada"), limit=1, offset=1)) == ["mixed"]
    assert keys(store.search(("notes", "ada"), filter={"stars": {"$gt": 0}}, offset=1)) == ["boat"]
    store.delete(("notes", "ada", "old"), "mixed")
    assert store.list_namespaces(prefix=("notes", "ada")) == [("notes", "ada")]


def test_each_owner_has_their_own_items_which_go_with_the_account(user, django_user_model):
    ours = filled(OwnerStore(user.pk, INDEX))
    other = OwnerStore(django_user_model.objects.create_user("ben").pk, INDEX)
    assert other.get(("notes", "ada"), "tea") is None
    assert other.search(()) == other.search(("notes",), query="tea") == other.list_namespaces() == []
    other.delete(("notes", "ada"), "tea")
    other.put(("notes", "ada"), "boat", {"text": "his"})
    assert [ours.get(("notes", "ada"), key).value["text"] for key in ("tea", "boat")] == ["tea tea", "boat"]
    user.delete()
    assert StoreItem.objects.count() == 1


def test_items_are_embedded_once_for_each_setting_of_the_index(user):
    embedded = []

    def recording(texts):
        embedded.extend(texts)
        return count_words(texts)

    filled(OwnerStore(user.pk))
    store = OwnerStore(user.pk, INDEX | {"embed": recording})
    assert keys(store.search((), query="boat", limit=1)) == ["boat"]
    embedded.clear()
    store.put(("more",), "hidden", {"text": "boat"}, index=False)
    store.put(("more",), "parts", {"text": "tea", "parts": ["kale", "boat"]}, index=["parts[*]"])
    assert [(each.key, each.score) for each in store.search(("more",), query="boat")] == [
        ("parts", 1),
        ("hidden", None),
    ]
    store.search((), query="tea")
    assert embedded == ["kale", "boat", "boat", "tea"]
    shorter = OwnerStore(user.pk, {"dims": 2, "embed": lambda texts: [v[:2] for v in count_words(texts)]})
    assert shorter.search(("notes", "ada"), query="boat")[0].key == "boat"


def test_an_async_graph_uses_it_with_an_async_embedding_function(user):
    class State(TypedDict):
        found: list

    async def remember(state, runtime):
        await runtime.store.aput(("notes",), "first", {"text": "tea"})
        runtime.store.put(("notes",), "second", {"text": "boat"})
        return {"found": keys(await runtime.store.asearch(("notes",), query="tea"))}

    store = OwnerStore(user.pk, INDEX | {"embed": count_words_later})
    graph = StateGraph(State).add_node(remember).add_edge(START, "remember").compile(store=store)
    assert asyncio.run(graph.ainvoke({"found": []})) == {"found": ["first", "second"]}


def test_bad_input_is_refused_with_its_cause(user, settings):
    store = OwnerStore(user.pk)
    settings.THREADFOLD_MAX_BODY_BYTES = 100
    deep = {}
    for _ in range(101):
        deep = {"in": deep}
    for op, cause in [
        (PutOp(("a",), "k", {"it": object()}), "as JSON"),
        (PutOp(("a",), "k", ["list"]), "JSON object"),
        (PutOp(("a",), "k", deep), "nested deeper"),
        (PutOp(("a",), "k", {"text": "x" * 100}), "limit of 100 bytes"),
        (PutOp(("a",), "é" * 1000, {}), "2,000 bytes"),
        (PutOp(("a",), "\x00", {}), "NUL"),
        (GetOp(("a",), "\x00"), "NUL"),
        (GetOp(("\x00",), "k"), "NUL"),
        (GetOp(("a.b",), "k"), "full stop"),
    ]:
        with pytest.raises((Invalid, TooLarge), match=cause):
            store.batch([op])
    with pytest.raises(Invalid, match=r"no operator \$in"):
        store.search((), filter={"stars": {"$in": [1]}})
    with pytest.raises(Invalid, match="negative"):
        store.search((), limit=-1)
    assert not StoreItem.objects.exists()


def test_a_dump_brings_the_items_back(user, tmp_path):
    store = filled(OwnerStore(user.pk, INDEX))
    before = [(each.key, each.value, each.score) for each in store.search((), query="tea", limit=4)]
    call_command("dumpdata", "chat", format="jsonl", natural_foreign=True, output=tmp_path / "all.jsonl")
    StoreItem.objects.all().delete()
    call_command("loaddata", tmp_path / "all.jsonl")
    assert [(each.key, each.value, each.score) for each in store.search((), query="tea", limit=4)] == before


def test_items_count_towards_the_quota(user, saver, settings):
    store = OwnerStore(user.pk)
    settings.THREADFOLD_QUOTA_BYTES = 1000
    store.put(("notes",), "long", {"text": "x" * 1000})
    with pytest.raises(TooLarge, match="quota"):
        store.put(("notes",), "short", {})
    with pytest.raises(TooLarge, match="quota"):
        put(saver, T, {"x": 1})
    store.delete(("notes",), "long")
    store.put(("notes",), "short", {})
    assert keys(store.search(())) == ["short"]
