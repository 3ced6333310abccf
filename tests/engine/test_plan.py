from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from ferrule.engine.scheduling.costs import Costs
from ferrule.engine.scheduling.plan import Offer, plan


def costs(seconds):
    found = Costs(SimpleNamespace(batch_rows=512, attention_share=1e-4, time_pass=seconds))
    while found.due_in is not None:
        found.probe()
    return found


CPU, GPU = costs(lambda rows: 0.007 + 0.005 * rows), costs(lambda rows: 0.01 + 1e-5 * rows)
ODDS = st.lists(st.floats(0, 1), max_size=8).map(lambda odds: sorted(odds, reverse=True))
OFFERS = st.builds(
    Offer, st.integers(1, 700), ODDS, st.integers(64, 9000), st.booleans(), st.just(64)
)


@given(st.lists(OFFERS, min_size=1, max_size=20), st.integers(32, 512), st.sampled_from([CPU, GPU]))
def test_a_pass_serves_offers_in_their_order_and_within_bounds(offers, most, machine):
    counts = plan(offers, machine, most)
    assert counts[0] > 0
    assert sum(counts) <= most
    assert sorted(counts, key=lambda count: count == 0) == counts
    assert all(n <= o.sure + len(o.odds) for n, o in zip(counts, offers, strict=True))


def test_a_doubtful_draft_is_read_only_where_rows_are_cheap():
    offers = [Offer(1, [0.3, 0.2, 0.1], 100, None, 0)]
    assert (plan(offers, CPU, 64), plan(offers, GPU, 64)) == ([1], [4])


def test_rows_are_padded_to_a_tile_only_with_a_long_context():
    counts = [plan([Offer(40, [0.0] * 24, context, None, 0)], CPU, 64) for context in (64, 4000)]
    assert counts == [[40], [64]]
