"""Real servers on copies of the fixtures."""

import shutil
import tarfile

from tests.release.pins import ENGINES, FIXTURES
from tests.support.server import serve

POEM = "So much depends\nupon a red wheel barrow"
WITNESS = {"id": "witness", "engine": "witness", "source": "unused"}
CLASSIFIERS = {
    "ngrams": {"source": "ngrams"},
    "cascade": {"source": "both"},
    "ngrams-of-both": {"source": "both", "stages": ["ngrams"]},
    "encoder-of-both": {"source": "both", "stages": ["encoder"]},
}
KEYS = ["first-test-key", "second-test-key"]


def serve_on(folder, models, keys=(), **settings):
    """Its store is in `folder`."""
    env = {"PYTHONPATH": str(ENGINES), "GATEWAY_DATA_DIR": str(folder)}
    env |= {"GATEWAY_API_KEY": ",".join(keys)} if keys else {}
    return serve(folder, models, env=env, **settings)


def copy_store(folder):
    shutil.copyfile(FIXTURES / "gateway.sqlite3", folder / "gateway.sqlite3")


def serve_everything(folder, keys=()):
    with tarfile.open(FIXTURES / "classifiers.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(folder)
    (folder / "poem.txt").write_text(POEM)
    models = [{"id": "poem", "engine": "reciter", "source": "poem.txt"}, WITNESS]
    for name, entry in CLASSIFIERS.items():
        models.append({"id": name, "engine": "classifier", "threads": 1, **entry})
    return serve_on(folder, models, keys)


def bearer(key):
    return {"authorization": f"Bearer {key}"} if key else {}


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
