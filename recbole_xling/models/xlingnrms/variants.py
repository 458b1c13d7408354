"""The augmented set {d, d', d''} of each article, for random masking and alignment."""

import torch
from torch import Tensor, nn

from recbole_xling.atomic.converted_data import ConvertedData
from recbole_xling.models.components.shapes import select_rows
from recbole_xling.models.xlingnrms import XLingNRMSSettings
from recbole_xling.utils.errors import UserError

NO_TRANSLATIONS_ERROR = (
    "This model reads the {}'s titles in translation, and the converted data has none. It needs a "
    "source in another language, and a {}."
)


class Variants(nn.Module):
    """A document is a row of `documents`: an item's title at its id, translations after those."""

    documents: Tensor
    translation: Tensor
    neighbours: Tensor
    augmented: Tensor
    item_of: Tensor
    """The item that each document is the title or the translation of."""

    def __init__(
        self, data: ConvertedData, titles: Tensor, translations: Tensor, settings: XLingNRMSSettings
    ) -> None:
        """`titles` and `translations` hold each item's tokens."""
        super().__init__()
        source = torch.tensor(data.get_domain_mask("source"))
        has_translation = translations[:, 0] != 0
        translated = has_translation & source
        if settings.source_titles != "original" and not translated.any():
            raise UserError(NO_TRANSLATIONS_ERROR.format("source", "translator"))
        if settings.translates_target:
            if not (replaced := has_translation & ~source).any():
                raise UserError(NO_TRANSLATIONS_ERROR.format("target", "reverse_translator"))
            titles = torch.where(replaced[:, None], translations, titles)
        width = int(data.neighbours.lengths.max(initial=1))
        neighbours = torch.from_numpy(data.neighbours.to_padded("item", width))
        tables = {
            "documents": torch.cat([titles, translations[translated]]),
            "translation": translated * (len(titles) - 1 + translated.cumsum(0)),
            "item_of": torch.cat([torch.arange(len(titles)), translated.nonzero().flatten()]),
            "neighbours": neighbours,
            "augmented": (translated | (neighbours[:, 0] != 0)).nonzero().flatten(),
        }
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

    def apply_masking(self, items: Tensor) -> Tensor:
        """Replace each item by one of its d, d' and d'', uniformly among those that exist."""
        return _sample_nonzero(self._sample_variants(items))

    def translate(self, documents: Tensor) -> Tensor:
        """Return the translation of each source article that has one. Other documents stay."""
        last = len(self.translation) - 1
        translations = self.translation[documents.clamp(max=last)] * (documents <= last)
        return torch.where(translations != 0, translations, documents)

    def sample_alignment_pairs(self, mask: Tensor) -> Tensor:
        """Return, for each true entry, the existing pairs (d, d') and (d, d'') of a random
        augmented item.
        """
        mask = select_rows(mask, mask)
        sampled = torch.randint(len(self.augmented), mask.shape, device=mask.device)
        sets = self._sample_variants(self.augmented[sampled] * mask)
        pairs = torch.cat([sets[:, [0, 1]], sets[:, [0, 2]]])
        return select_rows(pairs, pairs[:, 1] != 0)

    def _sample_variants(self, items: Tensor) -> Tensor:
        """Return columns d, d' and d'', with 0 for what is missing. d' is one of the top k."""
        return torch.stack(
            [items, _sample_nonzero(self.neighbours[items]), self.translation[items]], dim=-1
        )


def _sample_nonzero(options: Tensor) -> Tensor:
    """Return a random one of each row's non-zero entries, or 0 if there is none."""
    priorities = torch.rand(options.shape, device=options.device) + (options != 0)
    return options.gather(-1, priorities.argmax(dim=-1, keepdim=True)).squeeze(-1)
