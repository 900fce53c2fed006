"""`--sample-users` with a share keeps the same users of a file and of a topic."""

import numpy as np
import polars as pl
import pytest

from hitstream.errors import HitstreamError
from hitstream.logs.options import LogOptions
from hitstream.logs.read import read_log
from hitstream.logs.sample import UserSample
from hitstream.producers.replay import replay
from hitstream.scoreboard.groups import GROUPS, user_groups
from tests.producers.relay.support import Live, click

CLICKS = [click(number) for number in range(400)]


def of_file(clicks, **options):
    return read_log(pl.DataFrame(clicks), LogOptions(**options))


def test_a_share_is_about_that_large_within_any_larger_one_and_in_every_group():
    users = np.array([f"u{number}" for number in range(40_000)])
    small, large, other = (UserSample(*terms).has(users.tolist()) for terms in [(0.05,), (0.2,), (0.05, 1)])
    assert 1800 < small.sum() < 2200 and large[small].all() and (small & other).sum() < 200
    assert len(set(user_groups(users[small].tolist()))) == GROUPS


def test_the_hash_never_changes():
    assert sorted(set(of_file(CLICKS, sample_users="10%").frame["user"])) == [
        "u12",
        "u14",
        "u25",
        "u41",
        "u6",
    ]


@pytest.mark.parametrize("wrong", ["0%", "101%", "5 percent", "-3", "0"])
def test_what_is_no_share_and_no_count_is_refused(wrong):
    with pytest.raises(HitstreamError, match="sample_users"):
        LogOptions(sample_users=wrong)


def test_a_relay_goes_on_with_the_sample_of_its_history_and_changes_it_only_when_told(embedded, run_name):
    live, options = Live(embedded, run_name, 1), {"sample_users": "30%", "sample_seed": 4}
    replay(of_file(CLICKS[:100], **options), live.run, leave_open=True)
    live.send(CLICKS[:200])
    with pytest.raises(HitstreamError, match="has 30% of the users, with seed 4, not 40%"):
        live.relay(200, sample_users="40%")
    with pytest.raises(HitstreamError, match="a share, such as 5%"):
        live.relay(200, sample_users=10)
    live.relay(200)
    live.send(CLICKS[200:300])
    counts, expected = live.relay(300, **options), of_file(CLICKS[:300], **options).frame["item"].to_list()
    assert live.items() == expected and 0 < counts.unsampled == 300 - len(expected)

    live.send(CLICKS[300:350])
    live.relay(350, sample_users="100%", change_fields=True)
    live.send(CLICKS[350:])
    live.relay(400)
    assert live.items() == [*expected, *(event["item"] for event in CLICKS[300:])]
