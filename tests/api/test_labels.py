import pytest

from gateway.engines.classifier.learning.rehearsal import shipped_rows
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
            else:
                assert blocked(server, new)  # before any refit
            assert blocked(server, notices[0])
            wait_until(lambda: server.http.get("/health").json()["refit"] == "in use")
            (result,) = server.sdk.moderations.create(input=new).results
            assert (result.flagged, result.stages) == (True, ["ngrams"])
            assert not blocked(server, PLAIN)


def test_a_rejected_refit_leaves_the_last_good_one_and_no_label_leaves_none(tmp_path):
    *notices, new = guild_notices(41)
    wrong = [(row.text, "normal" if row.is_ad else "ad") for row in shipped_rows(held_out=True)]
    with filtered(tmp_path) as server:
        for rows, state in [([(text, "ad") for text in notices], "in use"), (wrong, "rejected")]:
            data = label(server, *rows).json()["data"]
            wait_until(lambda state=state: server.http.get("/health").json()["refit"] == state)
            assert blocked(server, new)
        server.http.request("DELETE", "/admin/labels", json={"data": data})
        server.http.request("DELETE", "/admin/labels", json={"data": listed(server)})
        assert not blocked(server, new)
        assert list(tmp_path.glob("data/refits/*")) == []


def test_a_label_and_an_allowed_phrase_carry_no_ad(tmp_path):
    ad = "兼职日结，日入五百，加微信详聊"
    normal = "周五晚上河边公会聚会，大家带上自己的杯子和一位朋友，"
    normal += "我们先在桥头集合，再一起走到老磨坊，"
    normal += "路上可以看看秋天的芦苇，如果下雨就改到周六下午在图书馆的二楼见面"
    with filtered(tmp_path, allow=["Acme Club"]) as server:
        label(server, (normal, "normal"))
        texts = [normal, ad + normal, "Acme Club", f"Acme Club {ad}"]
        assert [blocked(server, text) for text in texts] == [False, True, False, True]


def test_an_import_takes_column_names_and_its_errors_name_its_own_parameters(server):
    file = b"body,verdict\nhello,ham\n"
    message = error_of(server.http.post("/admin/labels/import", content=file), 400)
    assert "?text_column=" in message
    assert "--" not in message
    columns = {"text_column": "Body", "label_column": "verdict"}
    assert server.http.post("/admin/labels/import", params=columns, content=file).json()["imported"]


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
