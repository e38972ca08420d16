"""What a request may ask to know about each of its tokens."""

from gateway.chat.vocabulary import Vocabulary
from gateway.neutral.events import Candidate, Logprob, SamplingReport, TokenLogprobs
from gateway.sampling.distribution import Row, best_tokens, log_normaliser
from gateway.sampling.report import Odds

LEAST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


def token_logprobs(
    vocabulary: Vocabulary,
    logits: Row,
    chosen: int,
    count: int,
    sampling: SamplingReport | None = None,
) -> TokenLogprobs:
    normaliser = log_normaliser(logits)

    def describe(token: int) -> Logprob:
        logprob = max(float(logits[token]) - normaliser, LEAST_LOGPROB)
        return Logprob(vocabulary.spelling(token), logprob)

    alternatives = [describe(token) for token in best_tokens(logits, count)]
    return TokenLogprobs(describe(chosen), alternatives, sampling)


def sampling_report(vocabulary: Vocabulary, odds: Odds, drawn: int, count: int) -> SamplingReport:
    total = float(odds.weights.sum())
    candidates = [
        Candidate(
            piece=vocabulary.spelling(token),
            rank=rank + 1,
            probability=float(odds.weights[token]) / total,
            kept=bool(odds.kept[token]),
            drawn=token == drawn,
        )
        for rank, token in odds.rows(drawn, count).items()
    ]
    share = min(float(odds.weights[odds.kept].sum()) / total, 1.0)
    return SamplingReport(odds.kept_count, share, candidates)
