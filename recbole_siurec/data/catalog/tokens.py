"""A catalogue's cells as tokens: words, labels, and ranges of numbers."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.feature_extraction.text import TfidfVectorizer

from recbole_siurec.arrays.matrices import prune_rows
from recbole_siurec.arrays.sparse_rows import unit_rows
from recbole_siurec.data.catalog.labels import labels_in
from recbole_siurec.data.catalog.table import Catalog

_MOST_TOKENS = 8192  # of a column
_MOST_TOKENS_OF_AN_ITEM = 32  # likewise
_RANGES = 8
# Chinese and Japanese are written without spaces, so there each character counts.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}"


def quantiles(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return (rankdata(values, nan_policy="omit") - 0.5) / max(1, np.isfinite(values).sum())


def column_tokens(catalog: Catalog, name: str) -> tuple[sp.csr_array, NDArray[Any]]:
    """Each row's tokens, weighted by their rarity, and the tokens' names."""
    cells = catalog.columns[name].to_pylist()
    if name in catalog.numbers:
        steps = np.floor(_RANGES * quantiles(catalog.numbers[name]))
        cells = ["" if np.isnan(step) else f"range {step:.0f}" for step in steps]
    options: dict[str, Any] = {"token_pattern": _WORD, "strip_accents": "unicode"}
    if catalog.kinds[name] != "text":
        options = {"analyzer": labels_in}
    # A token of one item alone links it to no other.
    counter = TfidfVectorizer(min_df=2, max_features=_MOST_TOKENS, dtype=np.float32, **options)
    try:
        tokens = sp.csr_array(counter.fit_transform(cells))
    except ValueError:  # no token is left
        return sp.csr_array((len(cells), 0), dtype=np.float32), np.array([], object)
    kept = prune_rows(tokens, _MOST_TOKENS_OF_AN_ITEM)
    return unit_rows(kept), counter.get_feature_names_out()
