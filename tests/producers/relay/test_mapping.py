"""Where a relay's mapping comes from, and what may change it. These need no broker."""

import json

import polars as pl
import pytest

from hitstream.errors import HitstreamError
from hitstream.logs.options import LogOptions
from hitstream.logs.read import read_log
from hitstream.producers.relay.mapping import BARREN_RECORDS, HistoryFields, LiveFields, Unsettled
from hitstream.producers.relay.position import RelayPosition
from tests.logs.trackers import RECORDS
from tests.producers.relay.support import START, click

ENOUGH = 8
NO_HISTORY = HistoryFields()
STRAY = {"user": "u", "item": "stray", "date": "2023-11-14"}


@pytest.fixture(autouse=True)
def settles_soon(monkeypatch):
    monkeypatch.setattr("hitstream.producers.relay.mapping.ENOUGH_RECORDS", ENOUGH)


class Reading:
    def __init__(self, history=NO_HISTORY, **options):
        self.position, self.history = RelayPosition(v=1, stream="", next_seq=0), history
        self.options = LogOptions(**options)
        self.fields = LiveFields(self.options, None, history, self.position, may_change=False)

    def restart(self, may_change=False, **options):
        changed = LogOptions(**(self.options.given() | options))
        self.fields = LiveFields(changed, self.options, self.history, self.position, may_change)

    def read(self, *records):
        return self.fields.read([json.dumps(record).encode() for record in records], [START] * len(records))

    def events(self, *records):
        return list(self.read(*records).events)


def history_of(records, **options):
    return HistoryFields(reading=read_log(pl.DataFrame(list(records)), LogOptions(**options)).reading)


@pytest.mark.parametrize("place", [0, 1, 2, ENOUGH - 1, ENOUGH + 2])
@pytest.mark.parametrize("restart", [False, True])
def test_one_stray_record_in_a_trickle_decides_nothing(place, restart):
    reading = Reading()
    for number in range(2 * ENOUGH):
        if number == place:
            if restart:
                reading.restart()
            reading.read(STRAY)
        assert [event.time for event in reading.events(click(number))] == [START + number]
    assert reading.position.settled and reading.position.fields["time"] == ["ts"]


def test_a_stray_date_does_not_end_the_use_of_kafkas_timestamp():
    reading, untimed = Reading(), {"user": "u", "item": "i"}
    reading.read(STRAY)
    assert all(reading.events(untimed)[0].time == START for _ in range(ENOUGH))
    assert reading.position.settled and reading.events(STRAY)[0].time == START


@pytest.mark.parametrize("before", [3, ENOUGH])
def test_a_new_field_beside_the_time_changes_nothing(before):
    reading = Reading()
    reading.read(*map(click, range(before)))
    reading.restart()
    for number in range(2 * ENOUGH):
        assert reading.events(click(number, created_at="2020-01-01"))[0].time == START + number


def test_swapped_fields_are_refused_by_name_unless_the_change_is_meant():
    reading = Reading()
    reading.read(*map(click, range(ENOUGH)))
    reading.restart(user="user", time="ts")
    with pytest.raises(HitstreamError, match=r"--user was 'user' and is now 'item'.*--change-fields"):
        reading.restart(user="item", item="user")
    reading.restart(may_change=True, user="item", item="user")
    assert reading.events(click(1))[0].user == "i1"


def test_a_renamed_item_is_not_filtered_in_silence(caplog):
    reading = Reading()
    reading.read(*map(click, range(ENOUGH)))
    reading.read(*[{"user": "u", "sku": "i", "ts": START}] * BARREN_RECORDS)
    assert "in a row were filtered" in caplog.text


def test_records_without_usual_names_are_not_guessed_at():
    odd = {"who": "a", "what": "b"}
    with pytest.raises(Unsettled, match="--user"):
        Reading().read(odd)
    with pytest.raises(HitstreamError, match=r"cannot be settled.*--user"):
        Reading().read(*[odd] * ENOUGH)


def test_a_relay_without_options_takes_the_historys_fields():
    records = [{"who": f"u{n}", "what": f"i{n}", "when": START + n, "did": "buy"} for n in range(5)]
    history = history_of(records, user="who", item="what", time="when", type="did")
    (event,) = Reading(history).events(records[1])
    assert (event.user, event.item, event.time, event.type) == ("u1", "i1", START + 1, "buy")
    with pytest.raises(HitstreamError, match="not history's"):
        Reading(history, user="what", item="who").read(*records)


def test_the_historys_tracker_is_known_from_the_first_page_view():
    history = history_of(map(RECORDS["ga4"], range(40)), preset="ga4")
    page_view = {"event_name": "page_view", "user_pseudo_id": "a", "event_timestamp": START * 10**6}
    assert Reading(history).read(page_view).filtered == [0]


def test_live_events_without_the_type_that_history_has_are_refused():
    typed = history_of((click(n, action="view") for n in range(5)), type="action")
    with pytest.raises(HitstreamError, match=r"from 'action'.*--type none"):
        Reading(typed).read(*(click(n, event="view") for n in range(5)))
    of_0_1_0 = HistoryFields(carried=frozenset({"type"}))
    with pytest.raises(HitstreamError, match="Give --type"):
        Reading(of_0_1_0)
    for history in (typed, of_0_1_0):
        assert Reading(history, type="event").events(click(1, event="view"))[0].type == "view"
        assert Reading(history, type="none").events(click(1, action="view"))[0].type is None


def test_user_attributes_are_taken_only_if_named_or_in_history():
    records = [click(n, user_tier="gold", user_town="Ely") for n in range(5)]
    histories = [history_of(click(n, user_tier="gold") for n in range(5))]
    histories.append(HistoryFields(carried=frozenset({"user_attributes.tier"})))
    assert not Reading().events(*records)[0].user_attributes
    for reading in (Reading(user_attribute="user_tier"), *map(Reading, histories)):
        assert list(reading.events(*records)[0].user_attributes) == ["tier"]


def test_a_column_that_history_left_out_as_a_leak_is_never_taken():
    records = [click(n, item=f"i{n % 7}", ctx_shelf=f"i{n % 7}", ctx_device="phone") for n in range(200)]
    history = history_of(records)
    assert list(history.reading["left_out"]) == ["ctx_shelf"]
    for known in (history, HistoryFields(carried=frozenset({"context.device"}))):
        assert Reading(known).events(*records)[0].context == {"device": "phone"}
    with pytest.raises(HitstreamError, match="leak check left out 'ctx_shelf'"):
        Reading(history, context="ctx_shelf").read(*records)
