"""Which drafts a recurrent model can take back.

llama.cpp keeps a state for each of a short span's tokens. It splits a batch of unequal spans into
several passes, and a later pass may move a sequence's state and leave those behind. It would then
rewind to another sequence's state, without an error. So drafts go only into a step of equal spans.
"""

from collections.abc import Mapping

from gateway.runtime.sequence import Phase, Sequence


def in_lockstep(
    drafts: Mapping[Sequence, list[int]], pending: Mapping[Sequence, int], depth: int, most: int
) -> dict[Sequence, list[int]]:
    """The drafts cut to one length. `pending` counts each running sequence's uncomputed tokens."""
    if not pending or any(each.phase is not Phase.DECODE or pending[each] > 1 for each in pending):
        return {}
    length = min(depth, most // len(pending), *(len(drafts.get(each, [])) for each in pending))
    return {each: drafts.get(each, [])[:length] for each in pending}
