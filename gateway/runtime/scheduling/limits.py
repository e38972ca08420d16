"""How many sequences and tokens a step may hold."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class StepLimits:
    max_num_seqs: int
    max_num_batched_tokens: int
    """The most tokens in a step in which no sequence decodes."""
    max_tokens_beside_decode: int
    """The most tokens in a step that running streams wait for."""
    max_draft_tokens: int = 0
    max_scored_tokens: int = 32
    """The most prompt tokens in a step whose logits are wanted."""
    max_uniform_draft: int = 0
    """If set, all drafts of a step have one length, which is at most this.

    To rewind a recurrent model, llama.cpp keeps a state for each token of a short span. It splits
    unequal spans into several passes, and would then rewind to another sequence's state.
    """
