"""The draft, and what it shows of simulated visitors."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hitstream
from benchmarks.interleaving import LOOKS, N, Shop, appeal, false_verdicts, lists, tastes
from hitstream import Event
from hitstream.consumer.interleaving.credit import Choice, Credits
from hitstream.consumer.interleaving.draft import team_draft
from hitstream.consumer.interleaving.impressions import Impression
from hitstream.consumer.server.experiment import takes_part
from hitstream.scoreboard.groups import user_groups
from hitstream.scoreboard.preference import Tally

LISTS = st.lists(st.sampled_from("abcdefgh"), unique=True)


def test_only_the_common_prefix_earns_no_credit():
    assert team_draft("pqxyz", "pqyxw", 6, 0b01) == (list("pqxywz"), "==ABBA")
    assert team_draft("abcd", "x", 4, 0) == (list("xabc"), "BAaa")


@given(LISTS, LISTS, st.integers(1, 8))
def test_the_list_is_full_and_each_round_credits_each_side_as_often_at_each_of_its_places(a, b, n):
    drafts = [team_draft(a, b, n, coins) for coins in range(2**4)]
    for items, teams in drafts:
        assert len(set(items)) == len(teams) == min(n, len({*a, *b}))
        assert all(item in (b if team in "Bb" else a) for item, team in zip(items, teams, strict=True))
    for place in zip(*(draft.teams for draft in drafts), strict=True):
        assert place.count("A") == place.count("B")


def test_a_wider_share_keeps_those_who_took_part_and_they_are_in_all_groups():
    users = [f"u{n}" for n in range(20_000)]
    few, more = ({user for user in users if takes_part(user, share)} for share in (0.05, 0.2))
    assert few < more
    assert len(few) == pytest.approx(1000, rel=0.1)
    assert len(set(user_groups(list(few)))) == 64
    assert not takes_part("", 1)


def test_a_draft_that_is_not_balanced_gives_no_verdict():
    tally = Tally()
    tally.add([1, 0] * 5000, [f"u{n}" for n in range(10_000)])
    for firsts, winner in [((5100, 4900), "a"), ((5500, 4500), None)]:
        tally.counts["a_first"], tally.counts["b_first"] = firsts
        found = tally.preference("a", "served", 1)
        assert (found["winner"], found["balanced"]) == (winner, bool(winner))


@pytest.mark.long
@pytest.mark.parametrize(("shop", "heavy"), list(product([(2, 2), (1, 3, True)], [0, 3])))
def test_equal_recommenders_and_random_clicks_rarely_get_a_verdict(shop, heavy):
    assert false_verdicts(Shop.of(*shop), 1000, 40_000, heavy) <= 0.01


def test_logged_wins_on_its_own_events_and_interleaving_names_the_better_challenger():
    random = np.random.default_rng(0)
    liking = tastes(random, 500)
    production, better = ([list(map(str, row)) for row in lists(random, liking, noise)] for noise in (4, 1))

    class Challenger:
        def learn(self, event):
            pass

        def recommend(self, query, n):
            return better[int(query.user)][:n]

    def clicked(user, shown):
        chances = LOOKS * appeal(liking[user, list(map(int, shown))])
        return [item for item, click in zip(shown, random.random(N) < chances, strict=True) if click]

    visits = random.integers(500, size=50_000).tolist()
    assert sum(len(clicked(u, better[u])) > len(clicked(u, production[u])) for u in visits[:2000]) > 500
    events = [
        Event(str(user), item, 1 + time, served=production[user])
        for time, user in enumerate(visits)
        for item in clicked(user, production[user])
    ]
    (pair,) = hitstream.evaluate(events, ["logged", Challenger], progress=False).summary()["pairs"]
    assert pair["winner"] == "logged"

    credits = Credits()
    for time, user in enumerate(visits[:8000]):
        items, teams = team_draft(better[user], production[user], N, int(random.integers(2**N)))
        shown = {"user": str(user), "a": "Challenger", "b": "served", "items": items, "teams": teams}
        credits.add(Impression(v=1, id=str(time), time=time, seq=0, window=0.9, **shown), time)
        for item in clicked(user, items):
            credits.credit(Choice(0, time + 0.5, time + 0.5, str(user), item))
    credits.close_before(np.inf)
    (found,) = credits.preferences()
    assert found["statement"].startswith("Visitors prefer Challenger to production")
