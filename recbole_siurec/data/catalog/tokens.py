"""A catalogue's cells as tokens: words, labels, and ranges of numbers."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.feature_extraction.text import TfidfVectorizer

from recbole_siurec.arrays.matrices import prune_rows
from recbole_siurec.arrays.sparse_rows import unit_rows
from recbole_siurec.data.array_types import Floats
from recbole_siurec.data.catalog.labels import parse_labels
from recbole_siurec.data.catalog.table import Catalog

_MAX_TOKENS_PER_COLUMN = 8192
_MAX_TOKENS_PER_CELL = 32
_N_RANGES = 8  # equally full ranges stand for a column's numbers
# Chinese and Japanese are written without spaces, so there each character counts.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{2,}"


def quantiles(values: Floats) -> Floats:
    """Return where each of the `values` lies among them, between 0 and 1. A NaN stays one."""
    return (rankdata(values, nan_policy="omit") - 0.5) / max(1, np.isfinite(values).sum())


def column_tokens(catalog: Catalog, name: str) -> tuple[sp.csr_array, NDArray[np.object_]]:
    """Cut the `catalog`'s column `name` into tokens, weighted by their rarity (TF-IDF).

    Returns:
        The weights, shaped (items, tokens), with rows of unit length; and each token's text.
    """
    if name in catalog.numbers:
        ranges = np.floor(_N_RANGES * quantiles(catalog.numbers[name]))
        cells = ["" if np.isnan(number) else f"range {number:.0f}" for number in ranges]
    else:
        cells = catalog.columns[name].to_pylist()
    options: dict[str, Any] = {"analyzer": parse_labels}
    if catalog.column_types[name] == "text":
        options = {"token_pattern": _WORD, "strip_accents": "unicode"}
    # A token of one item alone links it to no other.
    vectorizer = TfidfVectorizer(
        min_df=2, max_features=_MAX_TOKENS_PER_COLUMN, dtype=np.float32, **options
    )
    try:
        weights = sp.csr_array(vectorizer.fit_transform(cells))
    except ValueError:  # no token is left
        return sp.csr_array((len(cells), 0), dtype=np.float32), np.array([], object)
    return unit_rows(prune_rows(weights, _MAX_TOKENS_PER_CELL)), vectorizer.get_feature_names_out()
