from langchain_core.messages import HumanMessage

from threadfold.messages import NOTHING, dump_messages


def test_a_message_that_changed_while_it_was_serialised_is_not_reused():
    message = HumanMessage("lasting")

    def while_a_node_changes_it(each):
        each.content = "passing"
        return each.content.encode()

    first = dump_messages([message], NOTHING, while_a_node_changes_it)
    message.content = "lasting"
    assert dump_messages([message], first, lambda each: each.content.encode()).items == [b"lasting"]
