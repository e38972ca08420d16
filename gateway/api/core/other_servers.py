"""The fields of llama-server, vLLM and Alibaba's Model Studio that would change an answer.

A field that only tunes another, as `mirostat_tau` does, changes nothing while that one is off.
"""

from typing import Any

OTHER_NAMES = {"repeat_penalty": "repetition_penalty"}
THINKING_BUDGET_NAMES = dict.fromkeys(
    ["thinking_token_budget", "thinking_budget_tokens", "reasoning_budget_tokens"],
    "thinking_budget",
)

# Each with the values that ask for nothing.
_LLAMA_SERVER: dict[str, list[Any]] = {
    "adaptive_target": [-1],
    "dry_multiplier": [0],
    "dynatemp_range": [0],
    "grammar_lazy": [False],
    "lora": [[]],
    "min_keep": [0, 1],
    "mirostat": [0],
    "n_indent": [0],
    "n_probs": [0],
    "post_sampling_probs": [False],
    "preserved_tokens": [[]],
    "reasoning_budget_message": [""],
    "reasoning_format": ["auto", "deepseek"],
    "samplers": [],
    "t_max_predict_ms": [0, -1],
    "tfs_z": [1],
    "top_n_sigma": [0, -1],
    "typ_p": [1],
    "typical_p": [1],
    "xtc_probability": [0],
}
_VLLM: dict[str, list[Any]] = {
    "allowed_token_ids": [],
    "bad_words": [[]],
    "chat_template": [],
    "documents": [[]],
    "guided_whitespace_pattern": [],
    "include_reasoning": [True],
    "include_stop_str_in_output": [False],
    "logits_processors": [[]],
    "logprob_token_ids": [],
    "media_io_kwargs": [{}],
    "min_tokens": [0],
    "mm_processor_kwargs": [{}],
    "prompt_embeds": [],
    "prompt_logprobs": [],
    "repetition_detection": [],
    "return_token_ids": [False],
    "return_tokens_as_token_ids": [False],
    "skip_special_tokens": [True],
    "structural_tag": [],
    "truncate_prompt_tokens": [],
    "use_beam_search": [False],
    "vllm_xargs": [{}],
    "watermarking": [False],
}
_ALIBABA: dict[str, list[Any]] = {
    "asr_options": [],
    "enable_code_interpreter": [False],
    "enable_search": [False],
    "max_input_tokens": [],
    "ocr_options": [],
    "skill": [[]],
    "translation_options": [],
    "vl_high_resolution_images": [False],
}
UNSUPPORTED = _LLAMA_SERVER | _VLLM | _ALIBABA

# These are honoured on OpenAI's routes, where those servers document them.
ONLY_ON_OPENAI_ROUTES: dict[str, list[Any]] = {
    name: []
    for name in (
        *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
        *("structured_outputs", "json_schema", "grammar", "response_format"),
        *("repeat_penalty", "repeat_last_n", "stop_token_ids", "enable_thinking"),
    )
}
