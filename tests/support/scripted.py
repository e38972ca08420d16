"""A GGUF that writes a given answer, with no training.

With attention and feed-forward weights of zero, the embeddings and the output matrix are a table
from each token to the next. A token that comes twice has two successors, the earlier one a little
ahead, so a presence penalty moves on to the later.
"""

from itertools import pairwise

import gguf
import numpy as np

from gateway.sampling.settings import Sampling
from tests.support.gguf_models import write_gguf

WIDTH = 32
IN_ORDER = Sampling(temperature=0, presence_penalty=2)


def make_scripted(path, tokenizer, template, script, *, control, end, branch=()):
    """`tokenizer` has a GGUF's keys. Each text in `script` becomes one token, if it is not yet.

    A prompt that ends with the first token of `branch` is answered with the rest of that.
    """
    tokens = list(tokenizer["tokenizer.ggml.tokens"])
    kinds = list(tokenizer["tokenizer.ggml.token_type"])

    def token(text):
        if len(text) == 1:
            return tokens.index({"\n": "Ċ"}.get(text, text))
        if text not in tokens:
            tokens.append(text)
            kinds.append(0)
        index, is_control = tokens.index(text), text in (*control, end)
        kinds[index] = int(gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED)
        return index

    for marker in control:
        token(marker)
    steps = [token(text) for text in (*script, end)]
    other = [token(text) for text in (*branch, end)]
    columns = {each: column for column, each in enumerate(dict.fromkeys([None, *steps, *other]))}
    embeddings, output = np.zeros((2, len(tokens), WIDTH))
    for each in range(len(tokens)):
        embeddings[each, columns.get(each, 0)] = 1
    for index, (before, after) in enumerate([*pairwise([None, *steps]), *pairwise(other)]):
        output[after, columns[before]] = 5 - 0.01 * index

    settings = {"block_count": 1, "context_length": 8192, "embedding_length": WIDTH}
    settings |= {"feed_forward_length": WIDTH, "attention.head_count": 1}
    settings |= {"attention.layer_norm_rms_epsilon": 1e-6}
    metadata = {f"llama.{key}": value for key, value in settings.items()} | tokenizer
    metadata |= {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": kinds}
    metadata |= {"tokenizer.ggml.eos_token_id": steps[-1], "tokenizer.chat_template": template}
    zeros = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    tensors = {f"blk.0.{name}": np.zeros((WIDTH, WIDTH)) for name in zeros}
    tensors |= dict.fromkeys(["blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"], np.ones(WIDTH))
    tensors |= {"token_embd": embeddings, "output": output}
    exact = {f"{name}.weight": values for name, values in tensors.items()}
    return write_gguf(path, "llama", metadata, {}, exact=exact)
