"""The exported classes and functions as plain data, with no module path in it."""

import inspect
from typing import get_args, get_type_hints

import msgspec
from pydantic import BaseModel

import gateway


def plain(value):
    value = value.model_dump() if isinstance(value, BaseModel) else value
    return msgspec.json.decode(msgspec.json.encode(value))


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return {
        "positional": [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD],
        "parameters": {
            p.name: {} if p.default is p.empty else {"default": plain(p.default)}
            for p in parameters
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        },
    }


def constructor(kind):
    if issubclass(kind, BaseModel):
        fields = {
            name: {}
            if field.is_required()
            else {"default": plain(field.get_default(call_default_factory=True))}
            for name, field in kind.model_fields.items()
        }
        return {"positional": [], "parameters": fields}
    if not issubclass(kind, msgspec.Struct):
        return signature(kind)
    fields = {}
    for field in msgspec.structs.fields(kind):
        made = field.default_factory
        default = field.default if made is msgspec.NODEFAULT else made()
        fields[field.name] = {} if field.required else {"default": plain(default)}
    parameters = inspect.signature(kind).parameters.values()
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return {"positional": positional, "parameters": fields}


def field_names(kind):
    return getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", {})


def own_members(kind):
    """The public names that pydantic, msgspec and Python did not give it."""
    inherited = {*dir(BaseModel), *dir(msgspec.Struct), *dir(Exception)}
    return [name for name in dir(kind) if name[0] != "_" and name not in inherited]


def records_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct | BaseModel):
        return [annotation]
    return [kind for argument in get_args(annotation) for kind in records_in(argument)]


def classes():
    """Those exported, and by their field (`ChatRequest.tools`) those that only a field reaches."""
    exported = {name: getattr(gateway, name) for name in gateway.__all__}
    queue = [(name, kind) for name, kind in exported.items() if isinstance(kind, type)]
    for name, kind in queue:
        if issubclass(kind, msgspec.Struct) and name.count(".") < 2:
            for field, annotation in get_type_hints(kind).items():
                inner = [each for each in records_in(annotation) if each not in exported.values()]
                queue += [(f"{name}.{field}", each) for each in inner[:1]]
    return dict(queue)


def describe():
    calls, members = {"create_app()": signature(gateway.create_app)}, {}
    for name, kind in classes().items():
        calls[f"{name}()"] = constructor(kind)
        members |= {f"{name}.{field}": "attribute" for field in field_names(kind)}
        for member in own_members(kind):
            raw = inspect.getattr_static(kind, member)
            if isinstance(raw, classmethod | staticmethod) or inspect.isfunction(raw):
                calls[f"{name}.{member}()"] = signature(getattr(kind, member))
                members[f"{name}.{member}"] = "method" if inspect.isfunction(raw) else "classmethod"
            elif not isinstance(raw, property):  # no manual shows one
                members[f"{name}.{member}"] = "attribute"
    return {
        "exports": sorted(gateway.__all__),
        "abstract": sorted(gateway.Adapter.__abstractmethods__),
        "members": members,
        "calls": calls,
    }
