"""Phrases as a tree of shared beginnings."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from zoo.plugin import PrefixTree


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), min_size=1, max_size=8))
def test_each_token_of_the_tree_sees_its_own_prompt_so_far(prompts):
    ids, positions, paths, places, ends = PrefixTree.of(prompts)
    rows, columns = np.divmod(places, paths.shape[1])
    seen = [tuple(ids[paths[row, : column + 1]]) for row, column in zip(rows, columns, strict=True)]
    assert paths[rows, columns].tolist() == list(range(len(ids)))
    assert [list(seen[end]) for end in ends] == prompts
    assert sorted(seen) == sorted({tuple(one[: n + 1]) for one in prompts for n in range(len(one))})
    assert positions.tolist() == [len(prefix) - 1 for prefix in seen]
