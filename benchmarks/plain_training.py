"""The training command without the shortcuts that change its randomness.

Each occurrence of an article is masked and encoded separately, every position gets its own dropout,
and clicks are shuffled one by one. It takes the flags of run_recbole_xling.py.
"""

import sys

from benchmarks.plain import encode_without_deduplication
from recbole_xling.cli import main
from recbole_xling.models.xlingnrms.model import XLingNRMS
from recbole_xling.recbole.loaders import ClickLoader

if __name__ == "__main__":
    XLingNRMS._encode_documents = encode_without_deduplication
    XLingNRMS._apply_masking = lambda model, items: model.variants.apply_masking(items)
    ClickLoader._order_clicks = lambda loader, clicks: loader.sampler.random.permutation(clicks)
    sys.exit(main(["train", *sys.argv[1:]]))
