import pytest

from tests.support.encoder import AD, PLAIN, guild_notices
from tests.support.server import echo_entry, error_of, serve, user, wait_until

BUILTIN = {"id": "ads", "engine": "classifier", "source": "builtin:ads"}
NOTICE = "The quiet river guild meets on Fridays, bring a friend and twenty coins"


def filtered(folder, env=None, **moderation):
    env = {"GATEWAY_DATA_DIR": str(folder / "data"), **(env or {})}
    policy = {"model": "ads", "mode": "block", **moderation}
    return serve(folder, [BUILTIN, echo_entry(folder, "echo")], env=env, moderation=policy)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with filtered(
        tmp_path_factory.mktemp("labels"), review_days=1, deny=["frob.example"]
    ) as server:
        yield server


@pytest.fixture
def server(shared):
    yield shared
    if labels := listed(shared):
        shared.http.request("DELETE", "/admin/labels", json={"data": labels}).raise_for_status()


def label(server, *rows):
    data = [{"text": text, "label": name} for text, name in rows]
    return server.http.post("/admin/labels", json={"data": data})


def listed(server):
    return server.http.get("/admin/labels?limit=100").json()["data"]


def blocked(server, text):
    return server.post(messages=user(text)).status_code == 400


def test_a_label_works_at_once_and_until_it_is_deleted(server):
    assert [blocked(server, text) for text in (NOTICE, AD)] == [False, True]
    added = label(server, (NOTICE, "ad"), (AD, "正常")).json()["data"]
    assert [blocked(server, text) for text in (NOTICE, f"Hey! {NOTICE}", AD)] == [True, True, False]
    assert server.sdk.moderations.create(input=NOTICE).results[0].stages == ["labels"]
    for each in added:
        assert server.http.delete(f"/admin/labels/{each['id']}").json()["deleted"]
    assert [blocked(server, text) for text in (NOTICE, AD)] == [False, True]


def test_a_later_label_replaces_an_earlier_one(server):
    label(server, (NOTICE, "ad"))
    label(server, (NOTICE, "normal"))
    assert [each["label"] for each in listed(server)] == ["normal"]
    assert not blocked(server, NOTICE)


def test_a_review_is_labelled_by_its_id(server):
    assert blocked(server, AD)
    review = next(r for r in server.http.get("/admin/reviews").json()["data"] if r["text"] == AD)
    server.http.post("/admin/labels", json={"data": [{"id": review["id"], "label": "normal"}]})
    assert not blocked(server, AD)
    labelled = review | {"label": "normal", "label_id": listed(server)[0]["id"]}
    assert labelled in server.http.get("/admin/reviews").json()["data"]


@pytest.mark.parametrize(
    ("second", "status", "param"),
    [
        ({"text": "b", "label": "maybe"}, 400, "data[1].label"),
        ({"id": "review_0", "label": "ad"}, 404, "data[1].id"),
        ({"text": " \u200b", "label": "ad"}, 400, "data[1].text"),
        ({"label": "ad"}, 400, "data[1]"),
        ({"text": "a", "label": "normal"}, 400, "data"),
    ],
)
def test_a_mistake_applies_nothing(server, second, status, param):
    body = {"data": [{"text": "a", "label": "ad"}, second]}
    error_of(server.http.post("/admin/labels", json=body), status, param=param)
    assert listed(server) == []


def test_an_unknown_id_deletes_nothing(server):
    data = [*label(server, (NOTICE, "ad")).json()["data"], {"id": "label_0"}]
    error_of(server.http.request("DELETE", "/admin/labels", json={"data": data}), 404)
    assert len(listed(server)) == 1


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_an_export_imports_to_the_same_labels(server, kind):
    rows = [("=HYPERLINK(1)", "ad"), ('两行\n"文字", here', "normal")]
    data = label(server, *rows).json()["data"]
    file = server.http.get("/admin/labels/export", params={"format": kind}).content
    assert kind == "jsonl" or b"\"'=HYPERLINK" in file
    server.http.request("DELETE", "/admin/labels", json={"data": data})
    imported = server.http.post("/admin/labels/import", params={"format": kind}, content=file)
    assert imported.json() == {"imported": 2, "skipped": 0}
    assert [(each["text"], each["label"]) for each in listed(server)] == rows[::-1]


def test_an_import_names_its_encoding(server):
    file = "text;label\n加我好友;广告\n;正常\n".encode("gbk")
    assert "encoding" in error_of(server.http.post("/admin/labels/import", content=file), 400)
    imported = server.http.post("/admin/labels/import?encoding=gbk", content=file)
    assert imported.json() == {"imported": 1, "skipped": 1}


def test_the_deny_list_is_in_force(server):
    assert blocked(server, f"{PLAIN} https://frob.example")


def test_labels_are_refitted_in_the_background_and_outlive_the_server(tmp_path):
    *notices, new = guild_notices(41)
    for first_run in (True, False):
        with filtered(tmp_path) as server:
            if first_run:
                assert not blocked(server, new)
                label(server, *((text, "ad") for text in notices))
            assert blocked(server, notices[0])
            wait_until(lambda: server.http.get("/health").json()["refit"] == "in use")
            (result,) = server.sdk.moderations.create(input=new).results
            assert (result.flagged, result.stages) == (True, ["ngrams"])
            assert not blocked(server, PLAIN)


@pytest.mark.parametrize(
    ("env", "statuses"),
    [
        ({"GATEWAY_API_KEY": "bot"}, [401, 403, 401]),
        ({"GATEWAY_ADMIN_KEY": "boss"}, [403, 403, 200]),
        ({"GATEWAY_API_KEY": "bot", "GATEWAY_ADMIN_KEY": "boss"}, [401, 403, 200]),
    ],
)
def test_admin_routes_need_the_admin_key_whenever_any_key_is_set(tmp_path, env, statuses):
    with filtered(tmp_path, env) as server:
        server.use_key("bot")
        paths = server.http.get("/openapi.json").json()["paths"]
        routes = [(m, path) for path in paths if path.startswith("/admin") for m in paths[path]]
        for method, path in routes:
            error_of(server.http.request(method, path), 403, code="admin_key_required")
        for key, status in zip(["none", "bot", "boss"], statuses, strict=True):
            server.use_key(key)
            assert server.http.get("/admin/reviews").status_code == status
