"""The routes and their request fields as plain data, from the OpenAPI document."""

import json
import re

LOWER = ["minimum", "exclusiveMinimum", "minLength", "minItems"]
UPPER = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"]


def describe(document):
    """By route, its fields, such as `body.messages[].role`. No class's name is in it."""
    routes = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            fields = routes[f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}"] = {}
            inputs = [
                (f"{each['in']}.{each['name']}", each["schema"], each.get("required"))
                for each in operation.get("parameters", [])
                if each["in"] != "path"
            ]
            body = operation.get("requestBody")
            if body and "application/json" in body["content"]:  # an uploaded file has no fields
                schema = body["content"]["application/json"]["schema"]
                inputs.append(("body", schema, body.get("required")))
            for place, schema, required in inputs:
                add(fields, place, schema, required, document["components"]["schemas"])
    return routes


def add(fields, place, schema, required, components, within=()):
    field = fields.setdefault(place, {"accepts": []})
    if required:
        field["required"] = True
    if schema.get("default") is not None:
        field["default"] = schema["default"]
    field |= {limit: schema[limit] for limit in LOWER + UPPER if limit in schema}

    if name := schema.get("$ref", "").rpartition("/")[2]:
        if within.count(name) < 2:  # a namespace of tools holds tools
            add(fields, place, components[name], False, components, (*within, name))
    elif branches := schema.get("anyOf") or schema.get("oneOf"):
        for branch in branches:
            add(fields, place, branch, False, components, within)
    else:
        kind = schema.get("type", "any")
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        accepts = [f"{kind} {json.dumps(value)}" for value in values] or [kind]
        # Null means absent everywhere, whether or not the schema says so.
        field["accepts"] = sorted({*field["accepts"], *accepts} - {"null"})
    for key, inner in schema.get("properties", {}).items():
        add(fields, f"{place}.{key}", inner, key in schema.get("required", []), components, within)
    for suffix, key in (("[]", "items"), (".*", "additionalProperties")):
        if isinstance(schema.get(key), dict):
            add(fields, place + suffix, schema[key], False, components, within)
