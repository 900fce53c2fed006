from math import nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hitstream.producers.relay.merge import MARK, Merge


def add(merge, partition, times, arrived=0, sent=1000, first=0):
    marks = [(time, sent, arrived, offset, 1) for offset, time in enumerate(times, first)]
    merge.add(partition, times, np.array(marks, MARK))


@given(st.lists(st.lists(st.integers(0, 30)).map(sorted), min_size=1, max_size=4), st.randoms())
def test_catching_up_gives_the_order_of_time_however_slowly_partitions_come(unread, random):
    expected = sorted(time for times in unread for time in times)
    merge, released, now = Merge(range(len(unread)), max_wait=1), [], 0
    while behind := [partition for partition, times in enumerate(unread) if times]:
        released += merge.release(behind, now := now + 60)
        partition, count = random.choice(behind), random.randint(1, 5)
        add(merge, partition, unread[partition][:count], now)
        del unread[partition][:count]
    assert released + merge.release([], now + 1) == expected


def test_a_quiet_partition_is_waited_for_no_longer_than_max_wait():
    merge = Merge([0, 1], max_wait=1)
    add(merge, 0, [10, 30], arrived=0)
    assert merge.release([], 0.5) == []
    add(merge, 1, [20], arrived=0.6)
    assert merge.release([], 0.6) == [10, 20]
    assert merge.first_held() == {0: 1}
    assert merge.release([], 0.9) == []
    assert merge.release([], 1) == [30]
    assert merge.first_held() == {}


def test_a_late_event_does_not_pull_those_before_it_forward():
    merge = Merge([0, 1], max_wait=1)
    add(merge, 0, [10, 50, 5, 60])
    add(merge, 1, [20])
    assert merge.release([1], 0) == [10, 20]


def test_neither_a_fast_clock_nor_an_unreadable_record_holds_up_a_partition():
    merge = Merge([0, 1], max_wait=1)
    add(merge, 0, [nan, 10, 9999, nan, 11, 30], sent=12)
    add(merge, 1, [20], sent=20)
    assert merge.release([1], 0)[:4] == [10, 11, 20, 9999]
    assert merge.first_held() == {0: 5}


@pytest.mark.parametrize("wrong", [23 * 3600, -1_700_000_000])
@pytest.mark.parametrize("place", range(6))
@pytest.mark.parametrize("batch", [1, 2, 3, 7])
def test_one_wrong_time_leaves_a_backlog_in_order_although_its_timestamp_agrees(wrong, place, batch):
    unread = [list(range(0, 12, 2)), list(range(1, 13, 2))]
    unread[0].insert(place + 1, wrong)
    merge, released = Merge([0, 1], max_wait=1), []
    add(merge, 1, unread[1], sent=10**9)
    for start in range(0, 7, batch):
        released += merge.release([0], 5)
        add(merge, 0, unread[0][start : start + batch], sent=10**9)
    released += merge.release([], 5)
    released.remove(wrong)
    assert released == list(range(12))


def test_a_wrong_time_does_not_hold_its_partition_until_the_others_reach_it():
    merge = Merge([0, 1], max_wait=1)
    add(merge, 0, [10, 90_000, 12, 14], sent=10**9)
    add(merge, 1, [11, 13], sent=10**9)
    assert merge.release([1], 0) == [10, 11, 12, 13, 90_000]


@given(st.lists(st.lists(st.integers(0, 10**5)).map(sorted), min_size=1, max_size=3), st.integers(1, 3))
def test_real_pauses_do_not_disturb_the_order(unread, count):
    expected = sorted(time for times in unread for time in times)
    merge, released = Merge(range(len(unread)), max_wait=1), []
    while behind := [partition for partition, times in enumerate(unread) if times]:
        released += merge.release(behind, 5)
        add(merge, behind[-1], unread[behind[-1]][:count], sent=10**9)
        del unread[behind[-1]][:count]
    assert released + merge.release([], 5) == expected
