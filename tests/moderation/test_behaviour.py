import pytest

from gateway.moderation.behaviour import Behaviour, fingerprint
from gateway.neutral.caller import Caller

LONG = "A sentence that is long enough to be more than chance, number 1"


def weigh(behaviour, user, text=LONG, score=0.6, key="k", stages=("ngrams",)):
    return behaviour.weigh(text, score, list(stages), Caller(key, user), 0.9)


def test_a_doubtful_text_from_several_users_is_raised():
    behaviour = Behaviour()
    assert weigh(behaviour, "a") == weigh(behaviour, "a") == (0.6, ["ngrams"])
    assert weigh(behaviour, "b", key="other") == weigh(behaviour, "") == (0.6, ["ngrams"])
    assert 0.6 < weigh(behaviour, "b", LONG.upper().replace("1", "2!"))[0] < 0.9
    score, stages = weigh(behaviour, "c")
    assert (score > 0.9, stages) == (True, ["ngrams", "repeated"])


@pytest.mark.parametrize(
    "fields", [{"score": 0.2}, {"text": "good morning"}, {"stages": ["labels", "ngrams"]}]
)
def test_a_clean_short_or_labelled_text_is_never_raised(fields):
    behaviour = Behaviour()
    assert {weigh(behaviour, user, **fields)[0] for user in "abcdef"} == {fields.get("score", 0.6)}


def test_a_users_earlier_ads_count_until_they_are_labelled_normal():
    behaviour = Behaviour()
    for ad in ("one ad", "one ad", "another"):
        weigh(behaviour, "spammer", ad, 0.99)
    assert weigh(behaviour, "spammer", "hm")[1] == ["ngrams", "earlier_ads"]
    assert weigh(behaviour, "spammer", "hm")[0] > 0.9
    assert weigh(behaviour, "spammer", "hello", 0.01)[0] == 0.01
    assert weigh(behaviour, "ann", "hm")[0] == 0.6
    behaviour.cleared = {fingerprint("one ad"), fingerprint("another")}
    assert weigh(behaviour, "spammer", "hm")[0] == 0.6
