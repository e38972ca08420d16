"""Optional test material from outside the repository. A test that lacks it is skipped."""

import json
import os
from functools import cache
from pathlib import Path

import jsonschema
import pytest

FOLDER = Path(os.environ.get("GATEWAY_TEST_MATERIAL") or Path(__file__).parents[3] / "shared")


def material(name):
    if not (path := FOLDER / name).exists():
        pytest.skip(f"needs {name} in the folder that GATEWAY_TEST_MATERIAL names")
    return path


def hub_snapshot(repository):
    from huggingface_hub import snapshot_download

    try:
        patterns = ["*.json", "*.txt", "model.safetensors"]
        return Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:
        pytest.skip(f"needs {repository} from the Hugging Face hub: {error}")


@cache
def _validator(schema):
    specification = json.loads(material("openai-spec/openapi.json").read_text())
    root = {"$ref": f"#/components/schemas/{schema}", "components": specification["components"]}
    return jsonschema.Draft202012Validator(root)


def assert_matches_openai(document, schema):
    _validator(schema).validate(document)
