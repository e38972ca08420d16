"""What goes into the GGUF of a BERT or an XLM-R."""

from dataclasses import replace

import gguf
import numpy as np

from gateway.errors import GatewayError
from gateway.weights.architecture import cannot_import
from gateway.weights.checkpoint import Checkpoint
from gateway.weights.encoder import Encoder
from gateway.weights.encoder_tokenizer import EncoderTokenizer
from gateway.weights.keys import SECOND_SEGMENT_KEY, Metadata
from gateway.weights.sentence_modules import SentenceModules
from gateway.weights.tensors import Tensor, Values, stored_tensors

# BERT's pooler and XLM-R's classifier.dense are the same layer: dense, then tanh.
HEAD = {
    "pooler.dense": "cls",
    "classifier.dense": "cls",
    "classifier": "cls.output",
    "classifier.out_proj": "cls.output",
}
UNUSED = ("embeddings.position_ids", "embeddings.token_type_ids", "cls.", "lm_head.")
OLD_NAMES = {"gamma": "weight", "beta": "bias"}
WORDS, POSITIONS, TYPES = "token_embd.weight", "position_embd.weight", "token_types.weight"


def encoder_layout(checkpoint: Checkpoint, encoder: Encoder) -> tuple[Metadata, dict[str, Tensor]]:
    modules = SentenceModules.read(checkpoint.folder, encoder)
    tokenizer = EncoderTokenizer.read(checkpoint.folder)
    tensors = _tensors(checkpoint, encoder)
    tensors[POSITIONS] = _from_row(tensors[POSITIONS], encoder.first_position)
    metadata, offset = encoder.metadata() | modules.metadata(), 0
    if encoder.ranks:
        if tokenizer.has_second_segment() and encoder.type_vocab_size > 1:
            tensors[WORDS] = _in_both_types(tensors[WORDS], tensors[TYPES])
            offset = encoder.vocab_size
        metadata[SECOND_SEGMENT_KEY] = offset
    if (last := tokenizer.last_id) >= encoder.vocab_size:
        raise GatewayError(f"its tokenizer has the id {last}, beyond its vocab_size")
    size = encoder.vocab_size + offset
    return metadata | tokenizer.metadata(size, lowercases=modules.lowercases), tensors


def _tensors(checkpoint: Checkpoint, encoder: Encoder) -> dict[str, Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, encoder.num_hidden_layers)
    tensors = {}
    for tensor in stored_tensors(checkpoint):
        own = tensor.name.removeprefix("bert.").removeprefix("roberta.")
        layer, _, kind = own.rpartition(".")
        if own.startswith(UNUSED) or (layer in HEAD and not encoder.ranks):
            continue
        if not (stem := HEAD.get(layer) or names.get_name(layer)):
            raise cannot_import(f"the tensor {tensor.name}")
        name = f"{stem}.{OLD_NAMES.get(kind, kind)}"
        tensors[name] = replace(tensor, stays_exact=layer in HEAD or name in (POSITIONS, TYPES))
    head = ["cls.weight", "cls.output.weight"] if encoder.ranks else []
    if absent := [name for name in (WORDS, POSITIONS, TYPES, *head) if name not in tensors]:
        raise GatewayError(f"its weights lack what llama.cpp calls {absent[0]}")
    if encoder.ranks and (labels := tensors["cls.output.weight"].shape[0]) != 1:
        raise GatewayError(f"it is a classifier with {labels} labels. A reranker gives one score")
    return tensors


def _from_row(table: Tensor, first: int) -> Tensor:
    rows, width = table.shape
    return replace(table, shape=(rows - first, width), read=lambda: table.read()[first:])


def _in_both_types(words: Tensor, types: Tensor) -> Tensor:
    """Double the word table, since llama.cpp only ever adds the first token type to a token.

    Each word gets a second row, which also holds the difference to the second type.
    """

    def read() -> Values:
        table = words.read().astype(np.float32)
        first, second = types.read()[:2].astype(np.float32)
        return np.concatenate([table, table + (second - first)])

    rows, width = words.shape
    return replace(words, shape=(2 * rows, width), read=read)
