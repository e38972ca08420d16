import pytest

from gateway.engines.classifier.learning.rulings import Ruling, Rulings
from gateway.neutral.requests import Label, TeachRequest

AD = "The quiet river guild meets on Fridays, bring a friend and 20 coins"
NORMAL = "Our club's raffle is free to enter, and the winner gets a big prize"
CHINESE = "周五晚上河边公会聚会，带上一位朋友和二十个金币就能参加"


def rulings(labels=(), allow=(), deny=()):
    added = [Label(str(index), text, is_ad) for index, (text, is_ad) in enumerate(labels)]
    lesson = TeachRequest(id="", added=added, removed=[], allow=list(allow), deny=list(deny))
    return Rulings().taught(lesson)


@pytest.mark.parametrize(
    ("text", "score"),
    [
        (AD, 1),
        (AD.upper().replace("20", "500") + "!!! 🔥", 1),
        ("Hi all! " + AD.replace("Fridays", "Mondays").replace("o", "о"), 1),
        (CHINESE.replace("周五", "周六").replace("二十", "30"), 1),
        (NORMAL.upper() + "!!", 0),
        (NORMAL + " t.example/w", None),
        ("The river is quiet on Fridays", None),
        ("OK", 1),
        ("ok then", None),
    ],
)
def test_a_label_rules_on_its_near_copies_alone(text, score):
    known = rulings([(AD, True), (NORMAL, False), (CHINESE, True), ("ok", True)])
    assert known.on(text) == (None if score is None else Ruling("labels", score))


def test_of_two_near_labels_each_rules_on_its_own_text():
    other = AD.replace("20", "30")
    known = rulings([(AD, True), (other, False)])
    assert [known.on(text).is_ad for text in (AD, other)] == [1, 0]


@pytest.mark.parametrize(
    ("text", "denied"),
    [
        ("see https://www.Spam.example/x", True),
        ("看看a.spam.example。", True),
        ("notspam.example and spam.example.org", False),
        ("Buy ZОRBLAX   pills", True),
        ("z.o.r.b.l.a.x pills!", True),
        ("zorblax pillsbury", False),
        ("快来加 微 信吧", True),
        ("t.example/bad", True),
        ("t.example/badminton", False),
    ],
)
def test_deny_takes_phrases_and_domains(text, denied):
    known = rulings(deny=["https://spam.example/", "zorblax pills", "加微信", "t.example/bad"])
    assert known.on(text) == (Ruling("deny", True) if denied else None)


@pytest.mark.parametrize(
    ("text", "uncovered"),
    [
        ("https://www.Shop.example/sale", "https:// /sale"),
        ("Acme Club", ""),
        ("Acme Club. Buy Pills from 𝐦𝐞", ". Buy Pills from 𝐦𝐞"),
        ("A.c.m.e Club, ask @someone", ", ask @someone"),
        ("shop.example.evil.example", None),
        (NORMAL.replace("big", "nice"), ""),
        ("Buy my Pills! " + NORMAL, "Buy my Pills!"),
        ("加微信赚钱，" + CHINESE, "加微信赚钱，"),
    ],
)
def test_what_a_list_or_a_normal_label_does_not_cover_is_left_to_score(text, uncovered):
    known = rulings([(NORMAL, False), (CHINESE, False)], allow=["shop.example", "acme club"])
    ruling = known.on(text)
    assert (ruling and ruling.uncovered) == uncovered


QUESTION = "Can you translate this message into English for me?"
WRAPPER = '{"SenderNickname": "Somebody Here", "SenderUserId": "5511230098", "Message": "%s"}'


@pytest.mark.parametrize(
    ("labelled", "innocent"),
    [
        (f"{QUESTION} Earn $500 a day, DM @cash_bot", QUESTION),
        (f"{QUESTION} Earn $500 a day, DM @cash_bot", f"{QUESTION} It is from @my_aunt in Rome"),
        (f"{QUESTION} Buy my pills", QUESTION),
        (f"{CHINESE}，加微信详聊", CHINESE),
        ("id=5511230098 name=Alice text=t.me/win88", "id=5511230098 name=Alice text=thanks!"),
        (WRAPPER % "加微信", WRAPPER % "你好呀"),
        ("[Somebody Who Is Here/12:00:00]: 加微信", "[Somebody Who Is Here/12:00:09]: 你好呀"),
    ],
)
def test_a_near_copy_must_hold_every_part_of_the_ad(labelled, innocent):
    known = rulings([(labelled, True)])
    assert known.on(innocent) is None
    assert known.on(labelled.replace("cash_bot", "rich_helper") + " 🔥").is_ad


def test_deny_wins():
    assert rulings([("a b", False)], allow=["a"], deny=["b"]).on("a b") == Ruling("deny", True)
