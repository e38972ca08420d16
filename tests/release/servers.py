"""Real servers on copies of the fixtures."""

import os
import shutil
import tarfile
from pathlib import Path

import gateway
from tests.release.pins import ENGINES, FIXTURES
from tests.support.server import bearer, serve

POEM = "So much depends\nupon a red wheel barrow"
WITNESS = {"id": "witness", "engine": "witness", "source": "unused"}
CLASSIFIERS = {
    "ngrams": {"source": "ngrams"},
    "cascade": {"source": "both"},
    "ngrams-of-both": {"source": "both", "stages": ["ngrams"]},
    "encoder-of-both": {"source": "both", "stages": ["encoder"]},
}
KEYS = ["first-test-key", "second-test-key"]
ADMIN_KEY = "admin-test-key"


def serve_on(folder, models, keys=(), **settings):
    """Its store is in `folder`."""
    paths = os.pathsep.join([str(ENGINES), str(Path(gateway.__file__).parents[1])])
    env = {"PYTHONPATH": paths, "GATEWAY_DATA_DIR": str(folder)}
    env |= {"GATEWAY_API_KEY": ",".join(keys), "GATEWAY_ADMIN_KEY": ADMIN_KEY} if keys else {}
    return serve(folder, models, env=env, **settings)


def copy_store(folder):
    shutil.copyfile(FIXTURES / "gateway.sqlite3", folder / "gateway.sqlite3")


def unpack(path, folder):
    with tarfile.open(path) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(folder)


def serve_operated(folder):
    """As an operator of cc2551d ran one, with the classifiers that it trained."""
    models = [WITNESS, {"id": "ngrams", "engine": "classifier", "source": "ngrams"}]
    models.append({"id": "both", "engine": "classifier", "source": "both", "threads": 1})
    policy = {"model": "ngrams", "threshold": 0.6, "review_days": 3650}
    return serve_on(folder, models, KEYS, moderation=policy)


def serve_everything(folder, keys=()):
    unpack(FIXTURES / "classifiers.tar.xz", folder)
    (folder / "poem.txt").write_text(POEM)
    models = [{"id": "poem", "engine": "reciter", "source": "poem.txt"}, WITNESS]
    for name, entry in CLASSIFIERS.items():
        models.append({"id": name, "engine": "classifier", "threads": 1, **entry})
    return serve_on(folder, models, keys)


def ask(server, path, body=None, key=None):
    """A GET, or with a body a POST, that must succeed."""
    response = server.http.request("POST" if body else "GET", path, json=body, headers=bearer(key))
    assert response.status_code == 200, response.text
    return response.json()


def scores(server, model, texts):
    results = ask(server, "/predict", {"model": model, "texts": texts})["results"]
    return [result["probs"][0] for result in results]


def recap(server, key=None, **fields):
    """The history that an engine is given for a response, as JSON."""
    body = {"model": "witness", "input": "Recap", "store": False} | fields
    return ask(server, "/v1/responses", body, key)["output"][0]["content"][0]["text"]
