"""Token counts and logprobs, as OpenAI writes them."""

from typing import NotRequired, cast

from typing_extensions import TypedDict

from gateway.neutral.events import Candidate, Finished, Logprob, TokenLogprobs


class PromptTokensDetails(TypedDict):
    cached_tokens: int


class CompletionTokensDetails(TypedDict):
    reasoning_tokens: int
    accepted_prediction_tokens: int
    rejected_prediction_tokens: int


class Usage(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptTokensDetails
    completion_tokens_details: CompletionTokensDetails


class TopLogprob(TypedDict):
    token: str
    logprob: float | None
    bytes: list[int]


class SampledCandidate(TypedDict):
    token: str
    bytes: list[int]
    rank: int
    probability: float
    kept: bool
    drawn: bool


class Sampled(TypedDict):
    kept: int
    kept_probability: float
    candidates: list[SampledCandidate]


class TokenLogprob(TopLogprob):
    top_logprobs: list[TopLogprob]
    sampling: NotRequired[Sampled]


def usage(finished: Finished) -> Usage:
    return {
        "prompt_tokens": finished.prompt_tokens,
        "completion_tokens": finished.completion_tokens,
        "total_tokens": finished.prompt_tokens + finished.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": finished.cached_tokens},
        "completion_tokens_details": {
            "reasoning_tokens": finished.reasoning_tokens,
            "accepted_prediction_tokens": finished.accepted_draft_tokens,
            "rejected_prediction_tokens": finished.rejected_draft_tokens,
        },
    }


def token_logprobs(tokens: list[TokenLogprobs]) -> list[TokenLogprob]:
    return [_token_logprob(token) for token in tokens]


def _token_logprob(token: TokenLogprobs) -> TokenLogprob:
    alternatives = [_logprob(each) for each in token.alternatives]
    entry = cast(TokenLogprob, {**_logprob(token.chosen), "top_logprobs": alternatives})
    if report := token.sampling:
        entry["sampling"] = {
            "kept": report.kept,
            "kept_probability": report.kept_probability,
            "candidates": [_candidate(each) for each in report.candidates],
        }
    return entry


def _candidate(candidate: Candidate) -> SampledCandidate:
    return {
        "token": candidate.piece.decode(errors="replace"),
        "bytes": list(candidate.piece),
        "rank": candidate.rank,
        "probability": candidate.probability,
        "kept": candidate.kept,
        "drawn": candidate.drawn,
    }


def _logprob(entry: Logprob) -> TopLogprob:
    token = entry.piece.decode(errors="replace")
    return {"token": token, "logprob": entry.logprob, "bytes": list(entry.piece)}
