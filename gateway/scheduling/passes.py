"""Whether a step's streams and its prompts share one forward pass.

From 64 tokens up, llama.cpp's CPU attention works in tiles: each token against the cells of every
sequence in its tile, masked or not. One prompt then pays for all of the streams' conversations.
Costs here count one token against one cell, in a tile.
"""

from gateway.scheduling.pool import KvPool

TILE_TOKENS = 64  # GGML_FA_TILE_Q
UNTILED_COST = 3  # a smaller pass skips masked cells, but is this much slower on the rest
PASS_COST = 32_000  # to read the weights again. It errs high, since a larger model pays more


def is_worth_a_second_pass(pool: KvPool, streams: list[int], prompts: list[int]) -> bool:
    """Both lists are of slots. Cells that a prompt shares with a stream are read either way."""
    foreign = pool.distinct_cells(streams + prompts) - pool.distinct_cells(prompts)
    alone = UNTILED_COST * sum(map(pool.length, streams))
    return TILE_TOKENS * foreign > alone + PASS_COST
