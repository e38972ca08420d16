from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from gateway.chat.answer import AnswerText

LETTERS = st.sampled_from("ab 你🦩")


def stream(pieces, stop):
    answer, sent = AnswerText(stop), []
    for piece in pieces:
        answer.push(piece)
        if answer.stopped:
            break
        sent.append(answer.take(final=False)[0])
    return [*sent, answer.take(final=True)[0]]


@given(
    st.text(LETTERS, max_size=20),
    st.lists(st.text(LETTERS, min_size=1, max_size=3), max_size=3),
    st.sets(st.integers(0, 80)),
)
def test_the_text_does_not_depend_on_where_tokens_end(text, stop, cuts):
    data = text.encode()
    pieces = [data[a:b] for a, b in pairwise([0, *sorted(cuts), 81])]
    expected = text
    for end in range(len(text) + 1):
        if hits := [len(each) for each in stop if text[:end].endswith(each)]:
            expected = text[: end - max(hits)]
            break
    assert "".join(stream(pieces, stop)) == expected


def test_only_a_possible_stop_is_held_back():
    assert stream([b"one E", b"N", b"d. EN"], ["END"]) == ["one ", "", "ENd. ", "EN"]


def test_a_character_that_never_ends_is_replaced():
    assert stream([b"a", "🦩".encode()[:2]], []) == ["a", "", "\ufffd"]
