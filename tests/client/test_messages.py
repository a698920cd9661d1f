import pytest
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


@pytest.mark.parametrize("position", [0, 199, 200, 449])
def test_only_the_message_that_changed_in_a_long_list_is_serialised_again(position):
    messages, dumped = [HumanMessage(f"{n:03}") for n in range(450)], []
    first = dump_messages(messages, NOTHING, lambda each: each.content.encode())
    messages[position].content = "new"
    again = dump_messages(messages, first, lambda each: dumped.append(each) or each.content.encode())
    assert (again.items, dumped) == ([each.content.encode() for each in messages], [messages[position]])
