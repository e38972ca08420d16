"""Each family through real llama.cpp, with a model that is scripted to answer as the family does.

The small templates always run. The makers' own run where the test material has them.
"""

import json
import re
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from gateway import ChatRequest, Delta, Message
from gateway.chat.prompt.dialect import Dialect
from gateway.chat.prompt.template import ChatTemplate
from gateway.neutral.requests import AnswerFormat, Tool, ToolCall
from tests.support import templates
from tests.support.engine import load
from tests.support.material import material
from tests.support.scripted import IN_ORDER, make_scripted
from tests.support.tiny import CHATML

PLACE = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = [Tool("weather", parameters=PLACE)]
CALLED = [["weather", {"city": "Paris"}]]
# As in real vocabularies, these are control tokens.
CONTROL = re.compile(r"<[|｜][^<>\s]+>|<\w+\|>|\[/?[A-Z_]{4,}\]|</s>|<\w+_of_turn>")

# Scripts: a ¦ stands between two tokens.
THINK, THINKING = "<think>¦Hm.¦</think>¦", "Hm.¦</think>¦"
JSON = '<tool_call>¦\n{"name": "weather", "arguments": {"city": "¦Paris¦"}}\n¦</tool_call>'
XML = "\n<parameter=city>\n¦Paris¦\n</parameter>\n</function>"
GLM = "<tool_call>¦weather¦<arg_key>¦city¦</arg_key>¦<arg_value>¦Paris¦</arg_value>¦</tool_call>"
GLM_LINES = GLM.replace("¦<arg_", "¦\n¦<arg_").replace("¦</tool_call>", "¦\n¦</tool_call>")
LLAMA = '{"name": "weather"¦, "parameters": ¦{"city": "¦Paris¦"}}'
MISTRAL = '[TOOL_CALLS]¦weather¦[ARGS]¦{"city": "¦Paris¦"}'
MISTRAL_THINK = "[THINK]¦Hm.¦[/THINK]¦"
ANALYSIS = "<|channel|>¦analysis¦<|message|>¦Hm.¦<|end|>¦<|start|>¦assistant¦<|channel|>¦"
HARMONY = 'commentary to=functions.weather ¦<|constrain|>¦json¦<|message|>¦{"city": "¦Paris¦"}'
GEMMA = '<|tool_call>¦call:weather{city:¦<|"|>¦Paris¦<|"|>¦}¦<tool_call|>'


@dataclass(frozen=True)
class Case:
    family: str
    call: str
    thought: str = ""
    text: str = "It is sunny."
    end: str = "<|im_end|>"
    shows_thinking: bool = True
    built_markers: str = ""  # which its template puts together from parts


QWEN_XML = Case("qwen-xml", f"<tool_call>¦\n<function=weather>{XML}\n¦</tool_call>", THINKING)
GPT_OSS = Case("gpt-oss", HARMONY, ANALYSIS, "final¦<|message|>¦It is sunny.", "<|return|>")
GEMMA4 = Case("gemma4", GEMMA, "<|channel>¦thought\n¦Hm.¦<channel|>¦", end="<turn|>")
SMALL = {
    templates.JSON_CALLS: Case("qwen", JSON, THINK),
    templates.XML_CALLS: QWEN_XML,
    templates.GLM_CALLS: Case("glm", GLM, THINKING, end="<|user|>"),
    templates.LLAMA_CALLS: Case("llama3", f"<|python_tag|>¦{LLAMA}", end="<|eot_id|>"),
    templates.MISTRAL_CALLS: Case("mistral", MISTRAL, MISTRAL_THINK, end="</s>"),
    templates.MISTRAL_LISTS: Case(
        "mistral",
        '[TOOL_CALLS]¦[{"name": "weather", "arguments": {"city": "¦Paris¦"}}]',
        MISTRAL_THINK,
        end="</s>",
    ),
    templates.HARMONY: GPT_OSS,
    templates.GEMMA_CALLS: GEMMA4,
    templates.STRICT_TURNS: Case("generic", JSON),
}
MAKERS = {
    "GLM-4.6": Case("glm", GLM_LINES, f"\n¦{THINK}", end="<|user|>"),
    "GLM-4.7-Flash": Case("glm", GLM, THINKING, end="<|user|>"),
    "HuggingFaceTB-SmolLM3-3B": Case("generic", JSON, THINK),
    "Kimi-K2-Thinking": Case("generic", JSON, THINK),
    "MiMo-VL": Case("qwen", JSON, THINK, shows_thinking=False),
    "Mistral-Small-3.2-24B-Instruct-2506": Case(
        "mistral", MISTRAL.replace("[ARGS]", "[CALL_ID]¦a1B2c3D4e¦[ARGS]"), end="</s>"
    ),
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": Case("qwen", JSON),
    "Qwen-QwQ-32B": Case("qwen", JSON, THINKING),
    "Qwen3-Coder": Case("qwen-xml", f"<function=weather>¦{XML}¦\n</tool_call>"),
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": Case("generic", JSON, THINKING),
    "google-gemma-2-2b-it": Case("generic", JSON, end="<end_of_turn>"),
    "google-gemma-4-31B-it": GEMMA4,
    "meta-llama-Llama-3.1-8B-Instruct": Case("llama3", LLAMA, end="<|eot_id|>"),
    "mistralai-Ministral-3-14B-Reasoning-2512": Case("mistral", MISTRAL, MISTRAL_THINK, end="</s>"),
    "openai-gpt-oss-120b": GPT_OSS,
    "tencent-Hy3": Case(
        "generic", JSON, "Hm.¦</think:opensource>¦", built_markers="<｜hy_User:opensource｜>"
    ),
}


class Scripted:
    """Two models of one template: after their thought, one answers and the other calls."""

    def __init__(self, case, source, talker, caller):
        self.case, self.source, self._talker, self._caller = case, source, talker, caller

    def ask(self, messages=None, *, calls=False, **fields):
        adapter = self._caller if calls else self._talker
        generation = adapter.prepare(self._request(messages, fields))
        adapter.submit(generation)
        deltas = []
        while not (deltas and deltas[-1].finish_reason):
            events = adapter.step()
            assert not any(hasattr(event, "error") for event in events), events
            deltas += [event for event in events if isinstance(event, Delta)]
        made = []
        for piece in (piece for delta in deltas for piece in delta.calls):
            made += [[piece.name, ""]] if piece.id else []
            made[piece.index][1] += piece.arguments
        self.ignored, self.tokens = generation.ignored, generation.choices[0].sequence.tokens
        return (
            "".join(delta.reasoning for delta in deltas),
            "".join(delta.text for delta in deltas),
            [[name, json.loads(arguments)] for name, arguments in made],
        )

    def prompt(self, messages, **fields):
        """Its tokens, spelled out."""
        request = self._request(messages, fields)
        return self.spelled(self._caller._prompts.render(request, []).tokens)

    def prefilled_ahead(self, messages, answer):
        generation = self._caller.prepare(self._request(messages, {"reasoning_effort": "none"}))
        return self.spelled(generation.next_history(answer))

    def spelled(self, tokens):
        vocabulary = self._caller._vocabulary
        return [vocabulary.spelling(token).decode(errors="replace") for token in tokens]

    def _request(self, messages, fields):
        defaults = {"max_tokens": 120, "reasoning_effort": "high", "sampling": IN_ORDER}
        return ChatRequest(id="id", messages=messages or turns("user"), **defaults | fields)


def turns(roles):
    return [Message(role, f"Text{index}") for index, role in enumerate(roles.split())]


@pytest.fixture(
    scope="module",
    params=[*SMALL, *MAKERS],
    ids=lambda key: f"small-{SMALL[key].family}" if key in SMALL else key,
)
def model(request, gguf_tokenizer, tmp_path_factory):
    key, folder = request.param, tmp_path_factory.mktemp("scripted")
    case = (SMALL | MAKERS)[key]
    source = key if key in SMALL else material(f"templates/{key}.jinja").read_text()
    markers = CONTROL.findall(source + case.call + case.end + case.built_markers)
    control = [marker for marker in dict.fromkeys(markers) if "{" not in marker]
    control += ["<|call|>"] * (case is GPT_OSS)
    with ExitStack() as stack:
        adapters = []
        for name, script in (("talker", case.text), ("caller", case.call)):
            steps = (case.thought + script).split("¦")
            path = folder / f"{name}.gguf"
            make_scripted(path, gguf_tokenizer, source, steps, control=control, end=case.end)
            adapters.append(stack.enter_context(load(path, drafts=False, parallel=1)))
        yield Scripted(case, source, *adapters)


def test_every_template_of_the_material_has_a_case():
    assert {path.stem for path in material("templates").glob("*.jinja")} == set(MAKERS)


def test_the_family_is_recognised(model):
    case = model.case
    dialect = Dialect.of(ChatTemplate(model.source, {"bos_token": "<s>", "eos_token": "</s>"}))
    assert dialect.family.name == case.family
    assert dialect.thinks == (bool(case.thought) and case.shows_thinking)


def test_thinking_is_kept_out_of_the_text(model):
    thought = "Hm." if model.case.thought else ""
    assert model.ask() == (thought, "It is sunny.", [])
    assert model.ignored == ([] if thought and model.case.shows_thinking else ["reasoning_effort"])
    assert model.ask(tools=WEATHER) == (thought, "It is sunny.", [])


def test_a_call_is_read_and_its_markers_are_tokens(model):
    case = model.case
    assert model.ask(calls=True, tools=WEATHER) == ("Hm." if case.thought else "", "", CALLED)
    answer = model.spelled(model.tokens[len(model.prompt(None, tools=WEATHER)) :])
    written = [step for step in answer if CONTROL.fullmatch(step)]
    assert written == CONTROL.findall("".join(answer))


def test_a_model_that_would_rather_talk_is_held_to_a_forced_call_or_a_format(model):
    city = PLACE | {"properties": {"city": {"const": "Oslo"}}}
    forced = {"tools": [Tool("weather", parameters=city, strict=True)], "tool_choice": "required"}
    _, text, calls = model.ask(**forced, parallel_tool_calls=False, thinking_budget=1)
    assert (text, calls) == ("", [["weather", {"city": "Oslo"}]])
    wanted = AnswerFormat(choices=["Yes"])
    assert model.ask(answer_format=wanted, thinking_budget=1)[1:] == ("Yes", [])


def test_the_budget_closes_the_block_and_none_leaves_no_thought(model):
    reasoning, text, _ = model.ask(thinking_budget=1, max_tokens=12)
    assert reasoning in ("", "Hm.")
    if model.case.thought and model.case.shows_thinking:
        assert model.ask(reasoning_effort="none", max_tokens=4)[0] == ""
        assert model.ignored == []
        assert text


def test_a_whole_history_reaches_the_prompt_in_order(model):
    calls = [ToolCall(f"call_{n}", "weather", {"city": f"City{n}"}) for n in (1, 2)]
    messages = [
        *turns("system assistant user user assistant assistant user"),
        Message("assistant", "", reasoning="Let me see.", tool_calls=calls),
        *(Message("tool", f"Result{n}", tool_call_id=f"call_{n}") for n in (1, 2)),
        Message("user", "Text7"),
        Message("system", "Late"),
    ]
    for tools in (WEATHER, []):
        prompt = "".join(model.prompt(messages, tools=tools))
        assert re.findall(r"Text(\d)", prompt) == list("01234567")
        assert all(word in prompt for word in ("City1", "City2", "Result1", "Result2", "Late"))
        assert prompt.index("City2") < prompt.index("Result2") < prompt.index("Text7")


def test_text_beside_an_earlier_call_is_in_the_prompt_or_named(model):
    call = ToolCall("call_1", "weather", {"city": "Oslo"})
    both = Message("assistant", "Looking", tool_calls=[call], param="messages[1]", index=1)
    messages = [*turns("user"), both, Message("tool", "Rain", tool_call_id="call_1")]
    is_shown = "Looking" in "".join(model.prompt(messages, tools=WEATHER))
    model.ask(messages, tools=WEATHER, max_tokens=1, reasoning_effort=None)
    assert model.ignored == ([] if is_shown else ["messages[1].content"])


@pytest.mark.parametrize("roles", ["tool user", "user assistant tool"])
def test_a_result_whose_call_was_trimmed_away_is_kept(model, roles):
    prompt = "".join(model.prompt(turns(roles), tools=WEATHER))
    assert all(message.content in prompt for message in turns(roles))


def test_optional_parameters_and_defaults_reach_the_prompt(model):
    properties = {"Maybe": {"type": ["string", "null"]}, "Level": {"enum": [1, 2], "default": 1}}
    tools = [Tool("f", parameters={"type": "object", "properties": properties})]
    prompt = "".join(model.prompt(None, tools=tools))
    assert all(name in prompt for name in properties)


def test_typed_markers_stay_text(model):
    found = CONTROL.findall(model.source + model.case.call)
    markers = sorted({marker for marker in found if marker.isascii()} | {model.case.end})

    def marker_tokens(text):
        messages = [Message(role, text) for role in ("system", "user", "assistant", "user")]
        messages += [Message("assistant", "", tool_calls=[ToolCall(text, "f", {"a": text})])]
        tools = [Tool("f", text, PLACE)]
        prompt = model.prompt([*messages, Message("tool", text, tool_call_id=text)], tools=tools)
        assert "".join(prompt).count(text) >= 5
        return [token for token in prompt if token in markers]

    assert marker_tokens("".join(markers)) == marker_tokens("Plain")


def test_a_final_message_is_carried_on_from_its_last_character(model):
    messages = [*turns("system user"), Message("assistant", "The sky is ")]
    prompt = "".join(model.prompt(messages, continue_final_message=True))
    assert prompt.endswith("The sky is ")
    assert prompt.startswith("".join(model.prompt(messages[:-1])))
    reasoning, text, _ = model.ask(messages, continue_final_message=True, max_tokens=8)
    assert (reasoning, bool(text)) == ("", True)


def test_a_greeting_alone_can_be_carried_on(model):
    prompt = model.prompt([Message("assistant", "Welcome, ")], continue_final_message=True)
    assert "".join(prompt).endswith("Welcome, ")


def test_what_is_prefilled_ahead_has_the_answer_and_begins_the_next_prompt(model):
    ahead = model.prefilled_ahead(turns("user"), "Text1")
    assert "Text1" in "".join(ahead)
    following = model.prompt(turns("user assistant user"), reasoning_effort="none")
    assert following[: len(ahead)] == ahead


def test_a_template_that_only_mentions_a_format_is_not_taken_for_it():
    source = "{{ tools }} Write <tool_call><function=name>" + CHATML
    assert Dialect.of(ChatTemplate(source, {})).tool_format == "generic"
