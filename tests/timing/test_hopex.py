import json
from dataclasses import fields, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest

from bpmn_schedule.errors import InvalidSchedule, NeverFires
from bpmn_schedule.timing import Hopex, Position, load_timing, micros, moment
from bpmn_schedule.timing.hopex import DailyRepeat, HopexDocument, RelativeDate, Start, TimeScheduling

VECTORS = [json.loads(line) for line in (Path(__file__).parents[1] / "vectors/hopex.jsonl").read_text().splitlines()]
LONG_AGO = "1900-01-01"
WEEKLY = """<scheduling>
  <start date="2027/03/01" hour="08:00:00" executeatstart="y"/>
  <weeklyrepeat weeksperiod="2" daysofweek="Mo,Th">
    <endrepeat repeatnumber="3"/>
    <timescheduling singlestart="09:30:00"/>
  </weeklyrepeat>
</scheduling>"""


def shown(timing, now, n=5):
    return [f"{time:%m-%d %H:%M}" for time in timing.preview(n, now)]


@pytest.mark.parametrize("vector", [vector for vector in VECTORS if "next" in vector])
def test_vectors_also_when_written_back(vector):
    timing = Hopex(vector["xml"], reference=vector.get("reference"))
    rewritten = Hopex(timing.to_xml(), reference=vector.get("reference"))
    assert rewritten.document == timing.document
    assert timing.describe()
    for one in (timing, rewritten, load_timing(timing.definition())):
        times = one.preview(len(vector["next"]) + 1, now=LONG_AGO)
        assert times[: len(vector["next"])] == [datetime.fromisoformat(text) for text in vector["next"]]
        assert (len(times) == len(vector["next"])) == vector["ends"]


@pytest.mark.parametrize("vector", [vector for vector in VECTORS if "invalid" in vector], ids=lambda v: v["why"])
def test_invalid_vectors(vector):
    with pytest.raises((InvalidSchedule, NeverFires)):
        Hopex(vector["xml"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Mo,Th", "Mon", "line 3: <weeklyrepeat> has daysofweek='Mon'"),
        ("singlestart", "singelstart", "line 5: .*'singelstart'. Did you mean 'singlestart'"),
        ("2027/03/01", "03/04/2027", "line 2: <start> has date='03/04/2027', .*yyyy/mm/dd"),
        ("</weeklyrepeat>", "", "line 7: it is not well-formed"),
        ("<scheduling>", "\n\n<scheduling>x", "line 3: <scheduling> holds the text 'x'"),
    ],
)
def test_errors_give_line_and_attribute(old, new, message):
    with pytest.raises(InvalidSchedule, match=message):
        Hopex(WEEKLY.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_bytes_are_read_and_a_doctype_is_refused(encoding):
    assert Hopex(WEEKLY.encode(encoding)) == Hopex(WEEKLY)
    with pytest.raises(InvalidSchedule, match="DOCTYPE"):
        Hopex(f'<!DOCTYPE scheduling [<!ENTITY a "b">]>{WEEKLY}'.encode(encoding))


def test_text_may_declare_any_encoding():
    assert Hopex(f'\n<?xml version="1.0" encoding="UTF-16"?><!-- é -->{WEEKLY}') == Hopex(WEEKLY)


def test_a_document_can_be_read_changed_and_written():
    document = Hopex(WEEKLY).document
    assert (document.start.date, document.repeat.days_of_week) == (date(2027, 3, 1), ("Mo", "Th"))
    changed = replace(document, repeat=replace(document.repeat, days_of_week="fr, tu", weeks_period=1))
    assert 'weeksperiod="1" daysofweek="Tu,Fr"' in changed.to_xml()
    assert shown(Hopex.from_document(changed), LONG_AGO) == ["03-01 08:00", "03-02 09:30", "03-05 09:30", "03-09 09:30"]
    with pytest.raises(InvalidSchedule, match="weeksperiod"):
        replace(document.repeat, weeks_period=0)


def test_every_field_has_help():
    parts = [HopexDocument]
    for part in parts:
        for field in fields(part):
            assert field.metadata["help"].endswith(".")
            parts += field.metadata.get("parts", ())
    assert {RelativeDate, TimeScheduling} <= set(parts)


def test_a_past_one_off_fires_at_creation_and_on_resume():
    timing = Hopex('<scheduling><start date="2020/01/01"/></scheduling>')
    assert shown(timing, "2027-03-01 10:00") == ["03-01 10:00"]
    series = timing.series()
    assert (series.one_off, series.count) == (True, 1)
    assert series.resume(series.first(1000), 2000, 1_700_000_000_000_000).time == 1_700_000_000_000_000


def test_only_a_relative_start_is_made_up_for():
    daily = DailyRepeat(time_scheduling=TimeScheduling(single_start=time(9)))
    relative = Start(execute_at_start=True, relative_date=RelativeDate(days_from_reference=-3))
    absolute = Start(execute_at_start=True, date=date(2027, 2, 1))
    now = "2027-03-01 10:00"
    assert shown(Hopex.from_document(HopexDocument(start=relative, repeat=daily)), now, 2) == [
        "03-01 10:00",
        "03-02 09:00",
    ]
    assert shown(Hopex.from_document(HopexDocument(start=absolute, repeat=daily)), now, 1) == ["03-02 09:00"]


def test_the_moment_of_creation_stays_the_reference_after_loading():
    timing = Hopex.from_document(HopexDocument(start=Start(hour=timedelta(hours=2)), repeat=DailyRepeat(3)))
    position = timing.series().first(micros(datetime.fromisoformat("2027-03-01T10:00:00.5Z")))
    following = load_timing(timing.definition()).series().advance(Position(*position))
    assert moment(following.time).isoformat() == "2027-03-04T12:00:00+00:00"


def test_in_a_zone_clocks_are_local_and_relative_hours_are_elapsed():
    nightly = '<scheduling><start date="2027/03/27" hour="02:30:00"/><dailyrepeat/></scheduling>'
    assert shown(Hopex(nightly, timezone="Europe/Rome"), LONG_AGO, 3) == ["03-27 02:30", "03-28 03:00", "03-29 02:30"]
    later = Hopex('<scheduling><start hour="R02:00:00"/></scheduling>', timezone="Europe/Rome")
    assert shown(later, "2027-03-28 01:30") == ["03-28 04:30"]
