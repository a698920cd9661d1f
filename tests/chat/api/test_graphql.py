import pytest

GID = "gid://gitlab/Ai::DuoWorkflows::Workflow/"


def ask(api, query):
    return api.client.post("/api/graphql", {"query": query}, "application/json").json()


def test_the_two_queries_give_what_rest_gives(api):
    thread = api.create()
    context = [{"id": "f", "category": "file", "content": "x", "metadata": {"n": 1}}]
    thread.say("Say 1", additional_context=context)
    thread.say("Say 2", resume_checkpoint_ts=thread.message("Say 1")["parent_ts"])
    edit = thread.message("Say 2")

    latest = ask(
        api,
        f"""{{ duoWorkflowWorkflows(workflowId: "{GID}{thread.id}") {{
        nodes {{ latestCheckpoint {{ duoMessages {{
            content messageType threadTs parentTs alternativeCount }} }} }} }} }}""",
    )
    shown = latest["data"]["duoWorkflowWorkflows"]["nodes"][0]["latestCheckpoint"]["duoMessages"]
    names = ("content", "message_type", "thread_ts", "parent_ts", "alternative_count")
    assert [list(each.values()) for each in shown] == [
        [each[name] for name in names] for each in thread.messages()
    ]

    branches = ask(
        api,
        f"""{{ duoWorkflowBranches(workflowId: "{GID}{thread.id}", threadTs: "{edit["thread_ts"]}") {{
        forkThreadTs messages {{ content messageType threadTs parentTs
            additionalContext {{ id category content metadata }} }} }} }}""",
    )
    [branch] = branches["data"]["duoWorkflowBranches"]
    assert branch["forkThreadTs"] == thread.branches(edit)[0]["fork_thread_ts"]
    assert [(each["content"], each["additionalContext"]) for each in branch["messages"]] == [
        ("Say 1", context),
        ("1", []),
    ]


def test_a_question_can_be_selected(api):
    api.create().say("Help me choose between tea and coffee")
    fields = "messageSubType toolCalls { name } clarification { state options { label } answer { label } }"
    result = ask(
        api, f"{{ duoWorkflowWorkflows {{ nodes {{ latestCheckpoint {{ duoMessages {{ {fields} }} }} }} }} }}"
    )
    question = result["data"]["duoWorkflowWorkflows"]["nodes"][0]["latestCheckpoint"]["duoMessages"][-1]
    assert [each["label"] for each in question["clarification"]["options"]] == ["tea", "coffee"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (
            "{" + " ".join(f"a{n}: duoWorkflowWorkflows {{ nodes {{ id }} }}" for n in range(20)) + "}",
            "aliases",
        ),
        ("{ duoWorkflowWorkflows " + "{ nodes " * 10 + "}" * 11, "depth"),
        ("mutation { x }", "utation"),
        ('{ duoWorkflowWorkflows(workflowId: "x") { nodes { id } } }', "workflowId"),
    ],
)
def test_it_refuses_with_a_cause(api, query, cause):
    assert cause in str(ask(api, query)["errors"])
