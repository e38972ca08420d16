"""GET /admin/usage, on both databases."""

import csv
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from gateway.storage.usage import EXPORTED_ROWS, KEPT_DAYS, Place, Tally, UsageStore
from tests.support.server import echo_entry, error_of, serve, wait_until

HOSTILE = '=cmd();"a"\n,你'


def date_of(days_ago):
    return (datetime.now(UTC).date() - timedelta(days_ago)).isoformat()


def test_history_by_day_key_user_and_model(place, tmp_path):
    def usage(**query):
        return server.http.get("/admin/usage", params=query).json()

    today, one = int(time.time() // 86_400), Tally(0, Counter(requests=1, tokens=7))
    earlier = {Place(today - 3, "", f"f{n}", "a", f"u{n}"): one for n in range(EXPORTED_ROWS + 1)}
    earlier |= {Place(today - age, "", "", "a", None): one for age in (KEPT_DAYS - 1, KEPT_DAYS)}
    place.run(lambda database: UsageStore(database).add(earlier))
    models = [echo_entry(tmp_path, name) for name in "ab"]
    with serve(
        tmp_path, models, env=place.env, rate_limits={"user": {"requests_per_minute": 2}}
    ) as server:
        for model, name in [("a", "ann"), ("b", "ann"), *[("a", HOSTILE)] * 5]:
            server.post(model=model, user=name)
        now = usage(order_by="refused")
        assert [(each["user"], each["requests"], each["refused"]) for each in now["users"]] == [
            (HOSTILE, 2, 3),
            ("ann", 2, 0),
        ]
        assert [(each["model"], each["tokens"]) for each in now["models"]] == [("a", 30), ("b", 10)]
        assert usage(user="ann", model="b")["keys"][0]["requests"] == 1

        then = usage(day=date_of(3))
        assert (then["day"], then["has_more"]) == (date_of(3), True)
        assert then["keys"][0]["requests"] == EXPORTED_ROWS + 1
        wait_until(lambda: not usage(day=date_of(KEPT_DAYS))["days"])
        days = [each["day"] for each in usage(days=KEPT_DAYS)["days"]]
        assert days == [date_of(KEPT_DAYS - 1), date_of(3), date_of(0)]

        text = server.http.get("/admin/usage?days=4&format=csv").content.decode("utf-8-sig")
        rows = list(csv.DictReader(text.splitlines(keepends=True)))
        assert sum(int(row["requests"]) for row in rows) == EXPORTED_ROWS + 5
        assert [row["refused"] for row in rows if row["user"] == f"'{HOSTILE}"] == ["3"]
        error_of(server.http.get("/admin/usage?day=yesterday"), 400, param="day")
