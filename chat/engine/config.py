"""The config that a hosted graph gets."""

from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from chat.agents.clarification import OFFERED_KEY
from chat.engine import auth
from chat.engine.spec import RunSpec
from threadfold.errors import Invalid
from workflows.flags import Flag, is_on
from workflows.models import Workflow

_OWN_CONFIG_KEYS = ("tags", "recursion_limit", "max_concurrency", "run_name")
_SET_BY_THE_SERVER = ("__", "checkpoint_", "langgraph_auth_", "thread_id", "run_id", "graph_id")


class _Config(BaseModel):
    configurable: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    tags: list[str] | None = None
    run_name: str | None = None
    recursion_limit: PositiveInt | None = None
    max_concurrency: PositiveInt | None = None


def check_config(config: dict[str, Any]) -> None:
    try:
        _Config.model_validate(config, strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise Invalid(f"config.{problem['loc'][0]}: {problem['msg']}.", field="config") from None


def graph_config(workflow: Workflow, spec: RunSpec, run_id: Any) -> dict[str, Any]:
    """As on LangGraph's own server, the context is also in `configurable`."""
    user = auth.User(spec.user or auth.user_for_owner(workflow))
    configurable = {
        **({"user_id": user["identity"]} if auth.is_configured() else {}),
        **graph_context(spec),
        **({"assistant_id": spec.assistant_id} if spec.assistant_id else {}),
        "thread_id": workflow.thread_id,
        "run_id": str(run_id),
        "graph_id": spec.graph,
        "langgraph_auth_user": user,
        "langgraph_auth_user_id": user["identity"],
        "langgraph_auth_permissions": user.get("permissions", []),
        OFFERED_KEY: is_on(Flag.CLARIFICATION, workflow.owner_id),
    }
    metadata = {**_settable(spec.config.get("metadata") or {}), **spec.metadata, "run_id": str(run_id)}
    own = {key: spec.config[key] for key in _OWN_CONFIG_KEYS if spec.config.get(key) is not None}
    return {**own, "configurable": configurable, "metadata": metadata}


def graph_context(spec: RunSpec) -> dict[str, Any]:
    """The run's context, together with its `configurable`."""
    return _settable({**(spec.config.get("configurable") or {}), **spec.context})


def unrecorded_keys(spec: RunSpec) -> set[str]:
    """The keys that LangGraph would copy into each checkpoint only because the server put them in the config.

    Readers of a shared conversation see that metadata, and the context is none of their business.
    """
    added = {*spec.context, "graph_id", "assistant_id", "langgraph_auth_user_id"}
    return added - {*spec.metadata, *(spec.config.get("configurable") or {}), "source", "step", "parents"}


def _settable(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if not key.startswith(_SET_BY_THE_SERVER)}
