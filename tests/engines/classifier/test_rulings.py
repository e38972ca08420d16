import pytest

from gateway.engines.classifier.learning.rulings import Rulings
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
        (NORMAL.replace("big", "nice"), 0),
        (NORMAL + " t.example/w", None),
        (NORMAL * 2 + " Buy cheap pills from my profile today", None),
        ("The river is quiet on Fridays", None),
        ("OK", 1),
        ("ok then", None),
    ],
)
def test_a_label_rules_on_its_near_copies_alone(text, score):
    known = rulings([(AD, True), (NORMAL, False), (CHINESE, True), ("ok", True)])
    assert known.on(text) == (None if score is None else (score, "labels"))


def test_of_two_near_labels_each_rules_on_its_own_text():
    other = AD.replace("20", "30")
    known = rulings([(AD, True), (other, False)])
    assert [known.on(text)[0] for text in (AD, other)] == [1, 0]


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
    assert known.on(text) == ((1, "deny") if denied else None)


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("Half price today at https://shop.example/sale!", True),
        ("Acme Club members win a free prize", True),
        ("Acme Club members win a prize at evil.example", False),
        ("shop.example, or call 0900 555 0100", False),
        ("shop.example.evil.example", False),
        ("shop.example, ask @someone", False),
    ],
)
def test_allow_is_no_cover_for_another_contact(text, allowed):
    known = rulings(allow=["shop.example", "acme club"])
    assert known.on(text) == ((0, "allow") if allowed else None)


def test_deny_wins():
    assert rulings([("a b", False)], allow=["a"], deny=["b"]).on("a b") == (1, "deny")
