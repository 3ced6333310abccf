from collections import Counter

import numpy as np
import pytest

from ferrule.core.request import Sampling
from ferrule.engine.decoding.sampler import Sampler

LOGITS = np.log(np.array([0.1, 0.4, 0.2, 0.3], np.float32))


@pytest.mark.parametrize(
    ("fields", "allowed", "weights"),
    [
        ({"temperature": 1}, None, [1, 4, 2, 3]),
        ({"temperature": 0.5}, None, [1, 16, 4, 9]),
        ({"temperature": 0}, None, [0, 1, 0, 0]),
        ({"temperature": 1, "top_k": 3}, None, [0, 4, 2, 3]),
        ({"temperature": 1, "top_p": 0.6}, None, [0, 4, 0, 3]),
        ({"temperature": 1, "top_p": 0}, None, [0, 1, 0, 0]),
        ({"temperature": 1, "top_k": 2}, [True, False, True, True], [0, 0, 2, 3]),
    ],
)
def test_tokens_are_drawn_in_proportion(fields, allowed, weights):
    sampler = Sampler(Sampling(seed=0, **fields))
    mask = allowed and np.array(allowed)
    counts = Counter(sampler.pick(LOGITS, mask) for _ in range(4000))
    shares = [counts[token] / 4000 for token in range(4)]
    assert shares == pytest.approx([weight / sum(weights) for weight in weights], abs=0.03)
