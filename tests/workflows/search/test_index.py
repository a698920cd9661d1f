import random
from datetime import UTC, datetime

import pytest
from django.core.management import call_command
from django.db import connection
from hypothesis import given
from hypothesis import strategies as st

from tests.support.api import said
from workflows.db.connections import write_transaction
from workflows.models import SearchWords, Workflow
from workflows.search import finding, front_coding, sources, updating, words


def found(api, query):
    return [each["id"] for each in api.get("workflows/", q=query)["results"]]


def index_bytes():
    """All that the index's tables hold, SQLite's shadow tables included."""
    held = b""
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            if table.startswith("workflows_search") and not table.endswith("_fts"):
                cursor.execute(f"SELECT * FROM {table}")
                values = [value for row in cursor.fetchall() for value in row]
                held += b"".join(each if isinstance(each, bytes) else str(each).encode() for each in values)
    return held


@given(st.text())
def test_any_texts_words_survive_packing(text):
    indexed = words.to_index(text) | {"x" * 40, "x" * 39 + "y"}
    assert front_coding.decode(front_coding.encode(indexed)) == sorted(indexed)
    assert words.to_look_up(text) <= indexed


def test_the_database_finds_what_a_scan_does_as_a_conversation_grows(api):
    rng = random.Random(0)
    vocabulary = sorted({"".join(rng.choices("abд1", k=rng.randint(1, 6))) for _ in range(900)})
    threads = {api.create(thread_id=name): [] for name in ("x", "y", "z")}
    for step, size in enumerate((5, 20, 400)):
        for thread, texts in threads.items():
            texts.append(" ".join(rng.sample(vocabulary, size)))
            thread.put(str(step + 1), str(step) if step else None, {"messages": said(*texts)})
        for _ in range(40):
            asked = rng.sample(vocabulary, rng.randint(1, 2))

            def holds(word, texts):
                held = " ".join(texts).split()
                return word in held or (
                    len(word) > 2 and not word.isdigit() and any(each.startswith(word) for each in held)
                )

            expected = {t.id for t, texts in threads.items() if all(holds(word, texts) for word in asked)}
            workflows = finding.find(Workflow.objects.all(), " ".join(asked), {}).workflows
            assert set(workflows.values_list("pk", flat=True)) == expected, asked
    assert SearchWords.objects.count() > len(threads)


def test_a_long_conversation_loses_no_word(api):
    vocabulary = [f"w{number}x" for number in range(1201)]
    thread = api.create(title="-", thread_id="-")
    thread.put("1", None, {"messages": said(" ".join(vocabulary))})
    assert found(api, "w0x w600x w1200x") == [thread.id]
    stored = [word for row in SearchWords.objects.all() for word in front_coding.decode(row.packed)]
    assert sorted(stored) == sorted(vocabulary)


def test_only_what_is_new_is_read_whatever_the_dates(api, monkeypatch, django_assert_num_queries):
    thread = api.create()
    thread.put("1", None, {"messages": said("first")})
    long_ago = datetime(2020, 1, 1, tzinfo=UTC)
    Workflow.objects.update(updated_at=long_ago)
    assert found(api, "first") == [thread.id]
    with django_assert_num_queries(1):
        updating.catch_up()

    read, to_index = [], words.to_index
    monkeypatch.setattr(words, "to_index", lambda text: read.append(text) or to_index(text))
    thread.put("2", "1", {"messages": said("first", "second")})
    Workflow.objects.update(updated_at=long_ago)
    assert found(api, "first second") == [thread.id]
    assert read[1:] == ["second"]  # after the title


def test_an_old_title_leaves_the_index(api):
    thread = api.create(title="Quokka", thread_id="ticket-4711")
    assert found(api, "quokka") == found(api, "Ticket-4711") == [thread.id]
    api.call("PATCH", thread.path, {"title": "Wombat"})
    assert (found(api, "quokka"), found(api, "wombat")) == ([], [thread.id])
    assert b"uokka" not in index_bytes()


@pytest.mark.parametrize("removal", ["forget", "delete"])
def test_removed_words_are_in_no_table(api, removal):
    other, thread = api.create(title="stays"), api.create(title="A title")
    for step, texts in enumerate([["zyzzyva"], ["zyzzyva", "more"]], 1):
        thread.put(str(step), str(step - 1) if step > 1 else None, {"messages": said(*texts)})
        assert found(api, "zyzzyva") == [thread.id]
    assert b"yzzyva" in index_bytes()
    if removal == "delete":
        api.call("DELETE", thread.path, status=204)
        assert b"yzzyva" not in index_bytes()
    else:
        with write_transaction():
            updating.forget(Workflow.objects.locked(thread.id))
            assert b"yzzyva" not in index_bytes()
    assert found(api, "stays") == [other.id]


def test_words_that_are_removed_while_they_are_read_are_not_stored(api, saver, monkeypatch):
    thread = api.create(title="A title", thread_id="t")
    thread.put("1", None, {"messages": said("kept")})
    thread.put("2", "1", {"messages": said("kept", "zyzzyva")}, metadata={"run_id": "r"})
    consistent_read = updating.consistent_read

    def then_remove(workflow, read, **options):
        result = consistent_read(workflow, read, **options)
        saver.delete_for_runs(["r"])
        return result

    monkeypatch.setattr(updating, "consistent_read", then_remove)
    assert found(api, "kept") == [thread.id]
    assert b"yzzyva" not in index_bytes()


def test_a_search_says_when_the_index_is_behind(api, client, monkeypatch):
    api.create(title="late")
    monkeypatch.setattr(finding, "SECONDS_TO_CATCH_UP", 0)
    assert "still being indexed" in api.get("workflows/", 503, q="late")["detail"]
    client.force_login(api.user)
    assert "1 conversation has not been searched yet" in client.get("/?q=late").text


def test_a_workflow_that_cannot_be_read_does_not_stop_the_search(api, monkeypatch, caplog):
    good, bad = api.create(title="word"), api.create(title="word")
    monkeypatch.setattr(sources, "texts", [lambda workflow, after: [str(1 / (workflow.pk - bad.id))]])
    assert found(api, "word") == [good.id]
    assert f"Workflow {bad.id} could not be indexed" in caplog.text


def test_flush_empties_the_index_and_loaddata_fills_it(api, tmp_path):
    thread = api.create(title="zyzzyva")
    updating.catch_up()
    call_command("dumpdata", "auth.user", "knox", "workflows", output=tmp_path / "all.json", verbosity=0)
    call_command("flush", interactive=False)
    assert b"yzzyva" not in index_bytes()
    call_command("loaddata", tmp_path / "all.json", verbosity=0)
    assert updating.catch_up(seconds=0) == 0
    assert found(api, "zyzzyva") == [thread.id]


def test_no_query_is_syntax(api):
    thread = api.create(title="cats AND dogs")
    assert found(api, '"cats" and (dogs*') == found(api, "cats:* & !dogs'") == found(api, " ") == [thread.id]
    assert found(api, "cats OR birds") == found(api, "%") == []
    assert found(api, "".join(map(chr, range(0x4E00, 0x4E00 + 200)))) == []
    for bad in ("\0", "x" * 201):
        assert list(api.get("workflows/", 400, q=bad)["fields"]) == ["q"]
