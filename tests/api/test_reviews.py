import json

from tests.support.encoder import AD, PLAIN
from tests.support.server import echo_entry, serve, user, wait_until

BUILTIN = {"id": "ads", "engine": "classifier", "source": "builtin:ads"}


def filtered(folder, **policy):
    keys = {"GATEWAY_API_KEY": "bot", "GATEWAY_ADMIN_KEY": "boss"}
    return serve(
        folder,
        [BUILTIN, echo_entry(folder, "echo")],
        env=keys | {"GATEWAY_DATA_DIR": str(folder / "data")},
        flags=["--log-format", "json"],
        moderation={"model": "ads", **policy},
    )


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.glob("data/*"))


def test_flagged_texts_are_kept_with_who_sent_them_and_never_logged(tmp_path):
    with filtered(tmp_path, review_days=1) as server:
        server.use_key("boss")
        for text, who in [(AD, "ann"), (PLAIN, "ann"), (AD, "ann"), (AD + "!", "bo")]:
            server.chat(messages=user(text), user="ignored", safety_identifier=who)
        first = server.http.get("/admin/reviews?limit=1").json()
        rest = server.http.get("/admin/reviews", params={"after": first["last_id"]}).json()
        assert (first["has_more"], rest["has_more"]) == (True, False)
        kept = first["data"] + rest["data"]
        assert [(each["text"], each["user"]) for each in kept] == [(AD + "!", "bo"), (AD, "ann")]
        assert (kept[0]["verdict"], len(kept[0]["key"])) == ("flagged", 12)
        assert server.http.get("/admin/reviews?verdict=blocked").json()["data"] == []
    log = server.log.read_text()
    line = next(each for each in map(json.loads, log.splitlines()) if "verdict" in each)
    assert (line["verdict"], line["score"]) == ("flagged", round(kept[1]["score"], 3))
    assert "WINNER" not in log

    with filtered(tmp_path) as server:  # with review off, it adds nothing and erases nothing
        server.use_key("boss")
        server.chat(messages=user(AD), user="cy")
        assert server.http.get("/admin/reviews").json()["data"] == kept


def test_a_borderline_text_is_kept_and_expires_unasked(tmp_path):
    text = "Check out my channel"
    with filtered(tmp_path, review_days=3 / 86_400, threshold=1) as server:
        server.use_key("boss")
        server.sdk.moderations.create(input=text)
        (review,) = server.http.get("/admin/reviews").json()["data"]
        assert review["verdict"] == "borderline"
        wait_until(lambda: text.encode() not in on_disk(tmp_path))


def test_scores_count_every_screened_request_and_outlive_a_restart(tmp_path):
    def counted(server):
        return server.http.get("/admin/scores").json()["prefilter"]

    with filtered(tmp_path, review_days=1) as server:
        server.use_key("boss")
        for messages in (user(PLAIN), user(AD), user(PLAIN) + user(AD)):
            server.chat(messages=messages)
        tried = server.http.post("/admin/scores", json={"text": AD + " Tried."}).json()
        assert (tried["flagged"], tried["stages"]) == (True, ["ngrams"])
        (review,) = server.http.get("/admin/reviews").json()["data"]
        server.http.post("/admin/labels", json={"data": [{"id": review["id"], "label": "ad"}]})
        server.chat(messages=user(AD), user="bo")  # the label gives this one its score
    with filtered(tmp_path, review_days=1) as server:
        server.use_key("boss")
        requests, labelled = counted(server)["requests"], counted(server)["labelled"]
        assert (sum(requests[:50]), sum(requests[90:]), sum(requests)) == (1, 3, 4)
        assert labelled["ad"][int(review["score"] * 100)] == sum(labelled["ad"]) == 1
        assert not any(labelled["normal"])
        assert server.http.get("/admin/reviews", params={"search": "x" * 257}).status_code == 400


def test_a_sample_of_passed_texts_is_kept_and_a_repeat_keeps_its_first_score(tmp_path):
    with filtered(tmp_path, review_days=1, review_sample=1) as server:
        server.use_key("boss")
        server.chat(messages=user(PLAIN), user="ann")
        (first,) = server.http.get("/admin/reviews?verdict=passed").json()["data"]
        server.http.post("/admin/labels", json={"data": [{"id": first["id"], "label": "ad"}]})
        for _ in range(2):
            server.chat(messages=user(PLAIN), user="ann")
        (later,) = server.http.get("/admin/reviews").json()["data"]
        assert (first["count"], later["count"], later["score"]) == (1, 3, first["score"])
        assert later["last_seen"] >= later["created"] == first["created"]
        missed = server.http.get("/admin/scores").json()["prefilter"]["labelled"]["ad"]
        assert sum(missed[:50]) == 1
