"""Tiny random encoders and rerankers, saved as real ones are."""

import json

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, processors
from tokenizers import pre_tokenizers as pre

from tests.support import tiny

LENGTH = 96
SPECIALS = {
    "bert": ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
    "xlm-roberta": ["<s>", "<pad>", "</s>", "<unk>"],
}
CORPUS = [*tiny.CORPUS, "안녕하세요 [sep] </s> € yes no"]
TEXTS = [
    "The quick brown fox.",
    "Café NAÏVE cafe\u0301 ＡＢＣ",
    "你好，世界！안녕하세요",
    "🦩👩‍👩‍👧 €5 Привет",
    " a\x00\u200b\t\n  dog ",
    "the lazy dog " * 5,
]


def _word_piece():
    letters = sorted(set(normalizers.BertNormalizer().normalize_str("".join(CORPUS))) - {" "})
    words = ["the", "quick", "brown", "fox", "lazy", "dog"]
    pieces = [*SPECIALS["bert"], *letters, *(f"##{each}" for each in letters), *words]
    tokenizer = Tokenizer(models.WordPiece({text: index for index, text in enumerate(pieces)}))
    tokenizer.add_special_tokens(SPECIALS["bert"])
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def _unigram():
    letters = sorted(set("".join(CORPUS).replace(" ", "▁")))
    words = ["▁the", "▁quick", "▁brown", "▁fox", "▁lazy", "▁dog"]
    pieces = [(text, 0.0) for text in SPECIALS["xlm-roberta"]]
    tokenizer = Tokenizer(models.Unigram(pieces + [(text, -3.0) for text in letters + words], 3))
    tokenizer.add_special_tokens(SPECIALS["xlm-roberta"])
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def make_encoder(folder, family, *, labels=0):
    """With labels, it is a cross-encoder."""
    rules = _word_piece() if family == "bert" else _unigram()
    rules.enable_truncation(8)  # as real files have it, though nothing goes by it
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=rules.get_vocab_size() + 3,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=LENGTH + (0 if family == "bert" else 2),
        type_vocab_size=2 if family == "bert" else 1,
        initializer_range=0.12,
        num_labels=labels or 2,
    )
    torch.manual_seed(0)
    kind = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    model = kind.from_config(config)
    with torch.no_grad():  # biases start at 0 and norms at 1, which would hide their loss
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    rules.save(str(folder / "tokenizer.json"))
    return folder


def add_modules(folder, pooling, *after, **settings):
    """What sentence-transformers saves beside an embedder."""
    kinds = ["Transformer", "Pooling", *after]
    modules = [{"type": f"sentence_transformers.models.{kind}"} for kind in kinds]
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    (folder / "sentence_bert_config.json").write_text(json.dumps(settings))
    (folder / "config_sentence_transformers.json").write_text("{}")
    return folder


def make_qwen_reranker(parent):
    folder = tiny.make_checkpoint(parent / "Qwen3-Reranker-tiny", tie_word_embeddings=True)
    rules = json.loads((folder / "tokenizer.json").read_text())
    vocab, merges = rules["model"]["vocab"], rules["model"]["merges"]
    for answer in ("yes", "no"):  # each takes the place of the latest merge
        if answer not in vocab:
            vocab[answer] = vocab.pop("".join(merges.pop()))
    (folder / "tokenizer.json").write_text(json.dumps(rules))
    return folder


def reference_tokenizer(folder):
    return transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))


def reference_states(folder, texts, **options):
    """The last hidden states of each text."""
    tokenizer, model = reference_tokenizer(folder), transformers.AutoModel.from_pretrained(folder)
    with torch.no_grad():
        inputs = (tokenizer(text, return_tensors="pt", **options) for text in texts)
        return [model(each.input_ids).last_hidden_state[0].numpy() for each in inputs]


def reference_logits(folder, query, documents, **options):
    tokenizer = reference_tokenizer(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    options |= {"return_tensors": "pt", "return_token_type_ids": True}
    with torch.no_grad():
        inputs = (tokenizer([query], [document], **options) for document in documents)
        return [model(**each).logits.item() for each in inputs]
