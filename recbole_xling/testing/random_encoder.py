"""A small sentence encoder with random weights, which needs no download."""

from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast


def write_random_encoder(directory: Path, vocabulary: list[str], size: int, layers: int) -> Path:
    """Return a sentence encoder that can tell words apart, but not which ones mean the same."""
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *vocabulary]
    ids = {word: id_ for id_, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]", model_max_length=64
    )
    wrapped.save_pretrained(directory / "bert")
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=size,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=size,
    )
    BertModel(config).save_pretrained(directory / "bert")
    SentenceTransformer(str(directory / "bert"), device="cpu").save(str(directory / "sentences"))
    return directory / "sentences"
