"""Interrupts that ask a person to approve tool calls, and the answers that they take.

Each of the three known shapes is read as a list of `Action`s, and answered by a `Decision` for each.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from pydantic.alias_generators import to_camel

from chat.messages.loose import object_of, objects_in, text_of

APPROVE, EDIT, REJECT, RESPOND = KINDS = ("approve", "edit", "reject", "respond")


@dataclass
class Action:
    name: str
    args: dict[str, Any]
    description: str
    allowed: list[str]  # of `KINDS`


@dataclass
class Decision:
    kind: str
    args: dict[str, Any] | None = None  # of an edit
    message: str = ""  # a rejection's reason, or a response


class Approval(ABC):
    """A request for approval. A subclass knows how one library spells its answer."""

    spelling = {kind: kind for kind in KINDS}
    example: str
    takes_reason = True

    def __init__(self, actions: list[Action]) -> None:
        self.actions = actions

    def read(self, answer: Any) -> list[Decision]:
        """The decisions in an answer. `ValueError` says why the request does not take it."""
        given = self._listed(answer)
        if not isinstance(given, list) or not all(isinstance(each, dict) for each in given):
            raise ValueError(f"The agent is waiting for an approval, which takes decisions: {self.example}.")
        if len(given) != len(self.actions):
            raise ValueError(f"Send one decision for each action: {len(self.actions)}, not {len(given)}.")
        return [self._checked(action, each) for action, each in zip(self.actions, given, strict=True)]

    def _checked(self, action: Action, given: dict[str, Any]) -> Decision:
        kind = next((kind for kind in action.allowed if self.spelling[kind] == given.get("type")), None)
        if kind is None:
            allowed = ", ".join(self.spelling[kind] for kind in action.allowed)
            raise ValueError(f"A decision's type for {action.name} is one of: {allowed}.")
        return self._decision(kind, given)

    @abstractmethod
    def answer(self, decisions: list[Decision]) -> Any:
        """The value that resumes the graph."""

    @abstractmethod
    def _listed(self, answer: Any) -> Any:
        """The part of an answer that should be its list of decisions."""

    @abstractmethod
    def _decision(self, kind: str, given: dict[str, Any]) -> Decision: ...


class _Batch(Approval):
    """`HumanInTheLoopMiddleware`, which by default asks about all of a reply's calls at once."""

    example = '{"decisions": [{"type": "approve"}]}'

    def answer(self, decisions: list[Decision]) -> Any:
        return {"decisions": list(map(self._spelled, self.actions, decisions))}

    def _spelled(self, action: Action, decision: Decision) -> dict[str, Any]:
        if decision.kind == EDIT:
            return {"type": EDIT, "edited_action": {"name": action.name, "args": decision.args}}
        return {"type": decision.kind, **({"message": decision.message} if decision.message else {})}

    def _listed(self, answer: Any) -> Any:
        return object_of(answer).get("decisions")

    def _decision(self, kind: str, given: dict[str, Any]) -> Decision:
        if kind == EDIT:
            return _edit(_field(given, "edited_action"), "edited_action", "name")
        message = given.get("message")
        if not isinstance(message, str) and (kind == RESPOND or message is not None):
            raise ValueError(f"The message of a decision to {kind} must be text.")
        return Decision(kind, message=message or "")


class _PerCall(_Batch):
    """`HumanInTheLoopMiddleware(interrupt_mode="per_call")`."""

    example = '{"type": "approve"}'

    def answer(self, decisions: list[Decision]) -> Any:
        return self._spelled(self.actions[0], decisions[0])

    def _listed(self, answer: Any) -> Any:
        return [answer]


class _HumanInterrupt(Approval):
    """LangGraph's `HumanInterrupt`, answered by a list of `HumanResponse`."""

    spelling = {APPROVE: "accept", EDIT: "edit", REJECT: "ignore", RESPOND: "response"}
    example = '[{"type": "accept"}]'
    takes_reason = False

    def answer(self, decisions: list[Decision]) -> Any:
        responses = []
        for action, decision in zip(self.actions, decisions, strict=True):
            args = {EDIT: {"action": action.name, "args": decision.args}, RESPOND: decision.message}
            responses.append({"type": self.spelling[decision.kind], "args": args.get(decision.kind)})
        return responses

    def _listed(self, answer: Any) -> Any:
        return [answer] if isinstance(answer, dict) else answer

    def _decision(self, kind: str, given: dict[str, Any]) -> Decision:
        if kind == EDIT:
            return _edit(given.get("args"), "args", "action")
        if kind == RESPOND and not isinstance(given.get("args"), str):
            raise ValueError("The args of a response must be text.")
        return Decision(kind, message=given["args"] if kind == RESPOND else "")


def approval_in(value: Any, schema: Any = None) -> Approval | None:
    """The request in an interrupt's value, if it is one. `schema` is the interrupt's `response_schema`."""
    fields = object_of(value)
    if requests := objects_in(_field(fields, "action_requests")):
        configs = objects_in(_field(fields, "review_configs"))
        allowed = {
            text_of(_field(each, "action_name")): _field(each, "allowed_decisions") for each in configs
        }
        actions = [_action(each, "name", each, allowed.get(text_of(each.get("name")))) for each in requests]
        return _Batch(actions) if all(action.allowed for action in actions) else None
    if fields.get("type") == "tool_approval":
        action = _action(fields, "name", fields, _types_in(object_of(schema)))
        return _PerCall([action]) if action.allowed else None
    actions = [_human_action(object_of(each)) for each in (value if isinstance(value, list) else [value])]
    return (
        _HumanInterrupt(actions) if actions and all(each.name and each.allowed for each in actions) else None
    )


def _field(fields: dict[str, Any], name: str) -> Any:
    """LangChain.js writes the same names in camel case."""
    return fields.get(name, fields.get(to_camel(name)))


def _action(call: dict[str, Any], name_key: str, request: dict[str, Any], allowed: Any) -> Action:
    name, args = text_of(call.get(name_key)) or "", object_of(call.get("args"))
    return Action(
        name,
        args,
        # The middleware's default description ends by repeating the call.
        (text_of(request.get("description")) or "").removesuffix(f"\n\nTool: {name}\nArgs: {args}"),
        [kind for kind in KINDS if isinstance(allowed, list) and kind in allowed],
    )


def _human_action(request: dict[str, Any]) -> Action:
    flags = {APPROVE: "allow_accept", EDIT: "allow_edit", REJECT: "allow_ignore", RESPOND: "allow_respond"}
    allowed = [kind for kind, flag in flags.items() if object_of(request.get("config")).get(flag)]
    return _action(object_of(request.get("action_request")), "action", request, allowed)


def _types_in(schema: dict[str, Any]) -> list[Any]:
    """The decisions that a JSON schema allows: a union told apart by `type`, or a single one."""
    union = object_of(object_of(schema.get("discriminator")).get("mapping"))
    return list(union) or [object_of(object_of(schema.get("properties")).get("type")).get("const")]


def _edit(given: Any, key: str, name_key: str) -> Decision:
    call = object_of(given)
    if not text_of(call.get(name_key)) or not isinstance(call.get("args"), dict):
        raise ValueError(f'An edit needs "{key}": {{"{name_key}": the tool, "args": an object}}.')
    return Decision(EDIT, call["args"])
