"""Has a real server fill all four databases, and notes how it reads them back."""

from tests.release.pins import RELEASES
from tests.release.record.classifiers import AD, PLAIN, TEXTS, pack, train
from tests.release.servers import ADMIN_KEY, KEYS, ask, scores, serve_operated
from tests.support.server import user

ADMIN_PATHS = ["/admin/reviews", "/admin/labels", "/admin/scores", "/admin/usage"]


def fill(server):
    """It gives the paths of the stored answers."""
    key, paths, previous = KEYS[0], [], None
    for text, who in [(AD, "spammer"), (PLAIN, "安"), (TEXTS["chinese ad"], "spammer")]:
        body = {"model": "witness", "store": True, "user": who, "metadata": {"from": who}}
        chat = ask(server, "/v1/chat/completions", body | {"messages": user(text)}, key)["id"]
        body |= {"input": text, "previous_response_id": previous}
        previous = ask(server, "/v1/responses", body, key)["id"]
        paths += [f"/v1/chat/completions/{chat}", f"/v1/chat/completions/{chat}/messages"]
        paths += [f"/v1/responses/{previous}", f"/v1/responses/{previous}/input_items"]
    review = ask(server, "/admin/reviews", key=ADMIN_KEY)["data"][0]
    labels = [{"id": review["id"], "label": "ad"}, {"text": "A raffle\nfor all", "label": "normal"}]
    ask(server, "/admin/labels", {"data": labels}, ADMIN_KEY)
    return paths


def record(folder):
    classifiers = train(folder)
    with serve_operated(folder) as server:
        paths = fill(server)
    with serve_operated(folder) as server:
        reads = {path: ask(server, path, key=KEYS[0]) for path in paths}
        admin = {path: ask(server, path, key=ADMIN_KEY) for path in ADMIN_PATHS}
    databases = [path.name for path in folder.glob("*.sqlite3")]
    assert len(databases) == 4
    pack(folder, classifiers + databases, RELEASES["cc2551d"] / "data.tar.xz")
    for name in databases:  # so that no label has a say in the scores
        (folder / name).unlink()
    with serve_operated(folder) as server:
        server.use_key(ADMIN_KEY)
        found = {model: scores(server, model, list(TEXTS.values())) for model in classifiers}
    return {"reads": reads, "admin": admin, "texts": list(TEXTS.values()), "scores": found}
