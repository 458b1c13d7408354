"""A pretrained transformer as the news encoder (section 4.6 of the paper)."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, override

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from recbole_xling.models.components.layers import AdditiveAttention
from recbole_xling.models.components.self_attention import unmask_first_position
from recbole_xling.text.tokens import tokenize
from recbole_xling.text.vocabulary import TOKENIZER_FILE
from recbole_xling.text.weights import set_loading_progress
from recbole_xling.utils.errors import UserError, get_first_line

CONFIG_FILE = "transformer.json"
TITLE_BATCH_SIZE = 64


class TransformerEncoder(nn.Module):
    """The transformer's token states, pooled by additive attention and projected to `size`."""

    def __init__(
        self,
        transformer: Any,
        tokenizer: Tokenizer,
        size: int,
        attention_size: int,
        title_length: int,
    ) -> None:
        super().__init__()
        self.transformer = transformer
        self.pool = AdditiveAttention(transformer.config.hidden_size, attention_size)
        self.projection = nn.Linear(transformer.config.hidden_size, size, bias=False)
        self.tokenizer = tokenizer
        self.width = title_length + tokenizer.num_special_tokens_to_add(False)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.width)

    @classmethod
    def from_pretrained(cls, name: str, show_progress: bool, *sizes: int) -> Self:
        from transformers import AutoModel, AutoTokenizer  # takes seconds

        directory = Path(name).expanduser()
        name = str(directory) if directory.is_dir() else name
        try:
            with set_loading_progress(show_progress):
                transformer = AutoModel.from_pretrained(name, dtype=torch.float32)
            backend = AutoTokenizer.from_pretrained(name).backend_tokenizer
        except Exception as error:  # The hub and each model class raise their own exception types.
            raise UserError(
                f"The news encoder '{name}' could not be loaded ({get_first_line(error)}). Set "
                "news_encoder to nrms, to a text model on the hub, or to its directory."
            ) from error
        return cls(transformer, Tokenizer.from_str(backend.to_str()), *sizes)

    @classmethod
    def from_directory(cls, directory: Path, *sizes: int) -> Self:
        """Rebuild the structure that `save` wrote, without its weights."""
        from transformers import AutoConfig, AutoModel

        config = AutoConfig.for_model(**json.loads((directory / CONFIG_FILE).read_bytes()))
        tokenizer = Tokenizer.from_str((directory / TOKENIZER_FILE).read_text("utf-8"))
        return cls(AutoModel.from_config(config), tokenizer, *sizes)

    def save(self, directory: Path) -> None:
        (directory / CONFIG_FILE).write_text(self.transformer.config.to_json_string(False), "utf-8")
        (directory / TOKENIZER_FILE).write_text(self.tokenizer.to_str(), "utf-8")

    def tokenize(self, titles: Sequence[str]) -> Tensor:
        """Return the tokenizer's ids plus 1, padded with zeros. An empty title has none."""
        pieces = tokenize(self.tokenizer, titles, special=True)
        rows = pieces.replace(token=pieces["subword"] + 1).to_padded("token", self.width)
        rows[[not title for title in titles]] = 0
        return torch.from_numpy(rows)

    @override
    def forward(self, titles: Tensor) -> Tensor:
        # A step has thousands of titles, whose activations would take tens of gigabytes. So they
        # go in chunks of similar length, and each is computed again for the backward pass.
        order = titles.count_nonzero(dim=1).argsort(stable=True)
        chunks = titles[order].split(TITLE_BATCH_SIZE)
        if torch.is_grad_enabled():
            parts = [checkpoint(self._encode, chunk, use_reentrant=False) for chunk in chunks]
        else:
            parts = [self._encode(chunk) for chunk in chunks]
        return torch.cat(parts).index_select(0, order.argsort())

    def _encode(self, titles: Tensor) -> Tensor:
        titles = titles[:, : max(1, int(titles[-1].count_nonzero()))]
        mask = titles != 0
        model = self.transformer
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        ids = (titles - 1).clamp(min=0)
        output = encoder(input_ids=ids, attention_mask=unmask_first_position(mask).long())
        indices = torch.arange(titles.numel(), device=titles.device).view_as(titles)
        pooled = self.pool(output.last_hidden_state.flatten(0, 1), indices, mask)
        return self.projection(pooled).float()
