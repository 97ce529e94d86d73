"""The frames of answers, against those of pandas' own constructor."""

import numpy as np
import pandas as pd
import pytest

from recbole_siurec.inference.frames import to_frame


def make_columns(n_rows, text_type=object):
    return {
        "item_id": np.array(["2024-01-01", "7", "tea"][:n_rows], text_type),
        "rank": np.arange(n_rows),
        "score": np.linspace(0, 1, n_rows),
        "source": np.array(["model"] * n_rows, object),
    }


@pytest.mark.parametrize("n_rows", [0, 3])
@pytest.mark.parametrize("text_type", [object, str])
def test_a_frame_is_what_pandas_makes_and_can_be_changed(n_rows, text_type):
    frame = to_frame(make_columns(n_rows, text_type))
    expected = pd.DataFrame(make_columns(n_rows, text_type))
    pd.testing.assert_frame_equal(frame, expected, check_index_type=True)
    for table in (frame, expected):
        table["double"] = 2 * table["score"]
        table.loc[table["rank"] == 1, "source"] = "pin"
        table.columns.name = "fields"
        table.columns.to_numpy()[0] = "item"
    pd.testing.assert_frame_equal(frame, expected)
    pd.testing.assert_frame_equal(to_frame(make_columns(3)), pd.DataFrame(make_columns(3)))
