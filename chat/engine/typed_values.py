"""Giving edited JSON back the types that the state had, such as Pydantic models."""

import dataclasses
import typing
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from checkpoints.encoding.json import plain_item
from threadfold.serializer import Serializer

_JSON_TYPES = (dict, list, str, int, float, bool, type(None))


def restored(new: Any, old: Any, serializer: Serializer) -> Any:
    """`new` is JSON that stands for an edit of `old`. Each part that was not changed is the old object."""
    if type(old) not in (dict, list) and _is_same_json(new, plain_item(serializer.dump(old))):
        return old
    if isinstance(new, list) and type(old) is list:
        by_id = {_id_of(each): each for each in old}
        by_place = old if len(old) == len(new) else [None] * len(new)
        olds = (
            by_id.get(_id_of(each)) if _id_of(each) else at for each, at in zip(new, by_place, strict=True)
        )
        return [restored(each, was, serializer) for each, was in zip(new, olds, strict=True)]
    if isinstance(new, dict) and type(old) is dict:
        return {key: restored(each, old.get(key), serializer) for key, each in new.items()}
    if isinstance(new, dict) and (fields := _fields_of(old)):
        if new.keys() - fields.keys():
            return new  # it is another kind of value, such as a message in OpenAI's spelling
        changes = {key: restored(each, fields[key], serializer) for key, each in new.items()}
        if isinstance(old, BaseModel):
            return type(old).model_validate(fields | changes, by_name=True)
        return dataclasses.replace(old, **changes)
    if new is None or type(old) in _JSON_TYPES:
        return new
    return TypeAdapter(type(old)).validate_python(new)  # such as a set, a date or an enum


def as_declared(value: Any, annotation: Any, *, required: bool) -> Any:
    """The value with the models and dataclasses that a channel declares. It must fit if `required`."""
    if not _has_class(annotation):
        return value
    try:
        return TypeAdapter(annotation).validate_python(value)
    except (ValidationError, TypeError):
        if required:
            raise
        return value


def _has_class(annotation: Any) -> bool:
    is_class = isinstance(annotation, type) and not typing.get_args(annotation)
    if is_class and (issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)):
        return True
    return any(map(_has_class, typing.get_args(annotation)))


def _fields_of(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseModel):
        return dict(value)
    return vars(value) if dataclasses.is_dataclass(value) else {}


def _id_of(value: Any) -> str | None:
    found = value.get("id") if isinstance(value, dict) else getattr(value, "id", None)
    return None if found is None else str(found)


def _is_same_json(one: Any, other: Any) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)  # in Python, 1 == True
