import pytest
import torch
import transformers

from tests.support.material import assert_matches_openai
from tests.support.server import HELLO, error_of, events

ROUTE = "/v1/completions"
TEXT = "The quick brown fox 你好 jumps over the lazy dog. " * 8


def complete(server, **body):
    response = server.http.post(ROUTE, json={"temperature": 0} | body)
    assert response.status_code == 200, response.text
    return response.json()


def test_prompt_logprobs_agree_with_transformers(server, tiny_checkpoint, tiny_tokenizer):
    tokens = tiny_tokenizer.encode(TEXT)
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_checkpoint, dtype=torch.float32)
    with torch.no_grad():
        expected = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
    expected = [float(expected[index, token]) for index, token in enumerate(tokens[1:])]
    for prompt in (TEXT, [tokens, tokens]):  # the second time, the prompt is in the cache
        for choice in complete(server, prompt=prompt, echo=True, logprobs=1, max_tokens=0)[
            "choices"
        ]:
            first, *rest = choice["logprobs"]["token_logprobs"]
            assert (choice["text"], choice["finish_reason"], first) == (TEXT, "length", None)
            assert rest == pytest.approx(expected, abs=0.15)
            assert choice["logprobs"]["text_offset"][-1] == len(TEXT) - 1


def test_offsets_point_into_the_echo_where_the_tokenizer_composes_accents(server):
    body = {"model": "json", "prompt": "Cafe\u0301 ole\u0301.", "echo": True, "max_tokens": 0}
    [choice] = complete(server, logprobs=0, **body)["choices"]
    assert choice["text"][choice["logprobs"]["text_offset"][-1] :] == "."
    assert complete(server, **body)["choices"][0]["text"] == body["prompt"]


def test_the_end_token_has_logprobs_so_that_a_harness_can_count(server, tiny_tokenizer):
    bias = {tiny_tokenizer.eos_token_id: 100}
    answer = complete(
        server, prompt=[5, 6, 7], echo=True, logprobs=0, max_tokens=1, logit_bias=bias
    )
    assert answer["choices"][0]["logprobs"]["tokens"][3:] == ["<|im_end|>"]


@pytest.mark.parametrize("model", ["tiny", "xml"])
def test_several_prompts_stream_as_they_answer_alone(server, model):
    body = {"model": model, "max_tokens": 5, "logprobs": 2, "temperature": 0, "echo": True}
    alone = [complete(server, prompt=prompt, **body)["choices"][0] for prompt in ("One", "Two")]
    stream = server.http.post(ROUTE, json=body | {"prompt": ["One", "Two"], "n": 2, "stream": True})
    *chunks, last = events(stream.text.split("\n"))
    assert last == "[DONE]"
    for index in range(4):
        own = [c["choices"][0] for c in chunks if c["choices"][0]["index"] == index]
        assert "".join(each["text"] for each in own) == alone[index // 2]["text"]
        offsets = [offset for each in own for offset in each["logprobs"]["text_offset"]]
        assert offsets == alone[index // 2]["logprobs"]["text_offset"]


def test_the_threshold_works_here_too(server):
    body = {"model": "tiny", "prompt": "The", "max_tokens": 8}
    narrowed = server.sdk.completions.create(**body, extra_body={"sampling_threshold": 0.9})
    assert narrowed.choices[0].text == complete(server, **body)["choices"][0]["text"]
    assert narrowed.meta["backend"] == narrowed.backend


def test_it_matches_the_specification(server):
    assert_matches_openai(complete(server, prompt="a", logprobs=2), "CreateCompletionResponse")


def test_tokenize_and_back(server, tiny_tokenizer):
    text = TEXT + "<|im_end|>"
    counted = server.http.post("/tokenize", json={"prompt": text, "return_token_strs": True}).json()
    assert counted["tokens"] == tiny_tokenizer.encode(text)
    assert (counted["count"], counted["max_model_len"]) == (len(counted["token_strs"]), 4096)
    assert (
        server.http.post("/detokenize", json={"tokens": counted["tokens"]}).json()["prompt"] == text
    )
    chat = server.http.post("/tokenize", json={"messages": HELLO}).json()
    assert chat["count"] == server.chat(max_tokens=1)["usage"]["prompt_tokens"]


@pytest.mark.parametrize(
    ("route", "body", "param"),
    [
        *[(ROUTE, {"prompt": bad}, "prompt") for bad in ("", [], [[]], ["a", 1], [-1], [1.0])],
        (ROUTE, {"prompt": [[1], [99_999]]}, "prompt[1]"),
        (ROUTE, {"prompt": [1] * 64, "model": "short"}, "prompt"),
        (ROUTE, {"prompt": ["a"] * 3, "n": 128}, "prompt"),
        (ROUTE, {"prompt": "a", "suffix": "b"}, "suffix"),
        (ROUTE, {"prompt": "a", "best_of": 3}, "best_of"),
        ("/tokenize", {}, "prompt"),
        ("/detokenize", {"tokens": [99_999]}, "tokens"),
        ("/v1/embeddings", {"input": "a", "model": "tiny"}, "model"),
    ],
)
def test_bad_input_is_a_400_that_names_it(server, route, body, param):
    error_of(server.http.post(route, json=body), 400, param=param)


def test_a_remote_tokenizer_finds_the_end_token_and_the_template(server, tiny_tokenizer):
    info = server.http.get("/tokenizer_info").json()
    assert (info["chat_template"], info["backend"]) == (tiny_tokenizer.chat_template, "cpu")
    body = {"prompt": info["eos_token"], "add_special_tokens": False}
    tokens = server.http.post("/tokenize", json=body).json()["tokens"]
    assert tokens == [tiny_tokenizer.eos_token_id]
    assert "tool_call" in server.http.get("/tokenizer_info?model=json").json()["chat_template"]
