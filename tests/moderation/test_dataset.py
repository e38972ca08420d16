import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import GatewayError
from gateway.engines.classifier.text import normalise
from gateway.moderation.dataset import read_examples


def read(path, content, *columns):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(example.text, example.is_ad) for example in read_examples(path, *columns)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"Buy, now",ad\nhé,normal\n'),
        ("a.csv", "\ufeffLabel ; TEXT\r\nSpam;Buy, now\r\n;\r\n\r\nHAM ;hé\r\n"),
        ("a.csv", 'My spam, May;;\nsep=;\n;id;text;label\n;1;"Buy,\nnow";1\n;2;hé;0;;\n'),
        ("a.TSV", "text\tlabel\rBuy, now\t1.0\rtext\tlabel\rhé\tFALSE"),
        (
            "a.JSONL",
            '\ufeff{"Text": "Buy,\u2028now", "label": 1}\r\n\n{"text": "hé", "label": false}',
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert read(tmp_path / name, content) == [("Buy, now", True), ("hé", False)]


def test_other_column_names(tmp_path):
    assert read(tmp_path / "a.csv", "v1,v2\nspam,Buy", "V2", "v1") == [("Buy", True)]


@given(
    st.lists(st.text('a,;"\t\n\r|é ', min_size=1).filter(str.strip), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_text_survives(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [["text", "label"], *([t, "ad"] for t in texts)]
        )
    assert [example.text for example in read_examples(path)] == list(map(normalise, texts))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "Title\ntext,label\n\nHi,maybe", "row 4: the label 'maybe'"),
        ("a.csv", "label,text\nad,Buy, now", "row 2: more cells"),
        ("a.csv", 'label,text\nad,"Buy\nnormal,Hi', "unexpected end"),
        ("a.csv", "text,label,Text\na,ad,b", "two columns"),
        ("a.csv", "text,label\n,ad", "row 2: it has a label but no text"),
        ("a.csv", "body,kind\nHi,ad", "--text-column"),
        ("a.csv", "text,label\nhé,ad".encode("cp1252"), "not UTF-8"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.jsonl", '{"text": "Hi", "label": "ad"}\n{"text": "Hi"', "row 2"),
    ],
)
def test_a_mistake_is_named(tmp_path, name, content, cause):
    with pytest.raises(GatewayError, match=cause):
        read(tmp_path / name, content)
