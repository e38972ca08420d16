"""Sources as people type them, and which of a repository's files is taken."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import GatewayError
from gateway.config.file import load_config, single_model_config, with_keys
from gateway.config.hub_name import HubName
from gateway.weights.variants import choose_model, choose_projector
from tests.support.server import write_config

REPOSITORY = "Qwen/Qwen3-0.6B-GGUF"
SITE = f"https://huggingface.co/{REPOSITORY}"


@pytest.mark.parametrize(
    ("typed", "rest"),
    [
        (REPOSITORY, ""),
        (f"{REPOSITORY}:q4_k_m", ":Q4_K_M"),
        (f"hf:{REPOSITORY}:latest", ""),
        (f"hf://{REPOSITORY}/a.gguf", "/a.gguf"),
        (f"hf.co/{REPOSITORY}:Q8_0", ":Q8_0"),
        (f"HuggingFace.co/{REPOSITORY}/", ""),
        (f"{SITE}?local-app=ollama#use", ""),
        (f"{SITE}?show_file_info=a.gguf", "/a.gguf"),
        (f"{SITE}/tree/main/BF16", "/BF16"),
        (f"{SITE}/blob/main/my%20a.gguf", "/my a.gguf"),
        (f"{SITE}/resolve/refs%2Fpr%2F3/a.gguf?download=true", "@refs%2Fpr%2F3/a.gguf"),
    ],
)
def test_each_way_to_name_a_hub_model(tmp_path, typed, rest):
    listed = load_config(write_config(tmp_path, [{"id": "a", "source": typed}])).entry("a")
    assert (
        listed.source == single_model_config(typed).entry(typed).source == f"hf:{REPOSITORY}{rest}"
    )


@pytest.mark.parametrize("source", ["weights/typo", "./Qwen/Qwen3", "absent/model.gguf", "a/b/c"])
def test_a_path_stays_a_path(tmp_path, source):
    (tmp_path / "weights").mkdir()
    entry = load_config(write_config(tmp_path, [{"id": "a", "source": source}])).entry("a")
    assert entry.source == str(tmp_path / source)


@given(
    st.lists(st.sampled_from(["a", "b.gguf", "/", "..", "@", ":", "%2F", "tree", "?"]), max_size=9)
)
def test_a_name_is_refused_or_stays_inside_its_repository(pieces):
    for start in ("hf:o/", "hf.co/o/"):
        try:
            name = HubName.parse(start + "".join(pieces))
        except ValueError:
            continue
        assert ".." not in f"{name.repository}/{name.revision}/{name.path}".split("/")
        assert HubName.parse(str(name)).repository == name.repository


def test_flags_set_keys_of_the_default_entry():
    config = with_keys(
        single_model_config(f"{SITE}/blob/v2/a.gguf"), context=64, mmproj=f"{SITE}/p.gguf"
    )
    entry = config.entry("a")
    assert (entry.context, str(entry.projector.hub_name)) == (64, f"hf:{REPOSITORY}@v2/p.gguf")
    with pytest.raises(GatewayError, match=r"absent\.gguf does not exist"):
        with_keys(config, mmproj="absent.gguf")


UNSLOTH = [
    "README.md",
    "BF16/M-30B-BF16-00001-of-00002.gguf",
    "BF16/M-30B-BF16-00002-of-00002.gguf",
    *(f"M-30B-{kind}.gguf" for kind in ["Q2_K", "Q4_K_M", "Q8_0", "IQ4_XS", "UD-Q4_K_XL"]),
    *(f"mmproj-{kind}.gguf" for kind in ["BF16", "F16", "F32"]),
    "imatrix.gguf",
]


@pytest.mark.parametrize(
    ("names", "wanted", "chosen"),
    [
        (UNSLOTH, None, "M-30B-Q4_K_M.gguf"),
        (UNSLOTH, "BF16", "BF16/M-30B-BF16-00001-of-00002.gguf"),
        (UNSLOTH, "Q4_K_XL", "M-30B-UD-Q4_K_XL.gguf"),
        (["q2.5-7b-fp16.gguf", "q2.5-7b-q8_0.gguf"], None, "q2.5-7b-q8_0.gguf"),
        (["q2.5-7b-fp16.gguf", "q2.5-7b-q8_0.gguf"], "F16", "q2.5-7b-fp16.gguf"),
        (["m.IQ1_S.gguf", "m.IQ3_M.gguf", "._m.Q4_K_M.gguf"], None, "m.IQ3_M.gguf"),
        (["model.GGUF"], None, "model.GGUF"),
    ],
)
def test_a_sensible_quantization_is_chosen(names, wanted, chosen):
    assert choose_model(names, wanted, "here") == chosen


def test_what_cannot_be_chosen_is_listed():
    assert choose_projector(UNSLOTH) == "mmproj-F16.gguf"
    with pytest.raises(
        GatewayError, match=r"no quantization Q4_K\. It has: BF16, IQ4_XS, Q2_K, Q4"
    ):
        choose_model(UNSLOTH, "Q4_K", "here")
    with pytest.raises(GatewayError, match=r"several models\. Name one of a-Q4_0\.gguf, b-Q8_0"):
        choose_model(["a-Q4_0.gguf", "b-Q8_0.gguf"], None, "here")
