"""The admin's labels, in LangGraph's words where it has one, and a line of help for each term of our own."""

from django import forms

LABELS = {
    "thread_ts": "Checkpoint id",
    "checkpoint_ns": "Namespace",
    "external": "Runs elsewhere",
    "idx": "Index",
    "full_size": "Size of the state",
}
MEANINGS = {
    "Workflow": "One conversation or agent run. LangGraph calls it a thread.",
    "Checkpoint header": "A checkpoint without its channels' values.",
    "Blob": "The compressed change of one channel at one checkpoint.",
    "Chunk": "A piece of a large value, which a workflow stores only once.",
    "Legacy checkpoint": "A copy of a checkpoint's whole state, stored in place of its blobs or beside them.",
    "Membership": "The channels that have a value at a checkpoint. Any other stored channel is filtered out.",
    "Thread group": "A number that goes up by one each time the agent shortens its list of messages.",
    "Full snapshots": "What the checkpoints would take if each stored its whole state, not compressed.",
    "Packed": "An idle workflow's rows are in one compressed archive, and not listed, until it is opened.",
}


def glossary(*terms: str) -> dict[str, str]:
    """For admin/checkpoints/terms.html."""
    return {term: MEANINGS[term] for term in terms}


class ExplainedForm(forms.ModelForm):
    """The admin takes the label and the help of a read-only field from its form's `Meta` too."""

    class Meta:
        labels = LABELS
        help_texts = {
            "workflow": MEANINGS["Workflow"],
            "current_thread": MEANINGS["Thread group"],
            "membership": MEANINGS["Membership"],
            "packed": MEANINGS["Packed"],
            "incremental": "Whether it stores each checkpoint's changes, and not its whole state.",
            "checkpoint_ns": "Empty at the top level. Each call of a subgraph has its own.",
            "filtered_out": "Channels that were stored on the way here, but are not in the membership.",
            "control_channels": "What LangGraph keeps in order to decide which nodes run next.",
            "pending_writes": "What the next tasks wrote. Opening one needs “Can view checkpoint write”.",
            "stored_as": f"A blob is {MEANINGS['Blob'].lower()} It needs “Can view checkpoint blob”.",
            "metadata": "Keys that hold secrets are left out.",
            "other_fields": "The rest of LangGraph's checkpoint, such as its channel versions.",
            "action": "How the blob changes the channel's earlier value.",
            "idx": "Its position among the writes of its task.",
        }
