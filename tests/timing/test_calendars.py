import json
from datetime import date

import pytest

from bpmn_schedule.errors import InvalidSchedule, UnknownCalendar
from bpmn_schedule.timing import Calendar, Cron, public_calendar, read_dates, read_weekdays

HOLIDAYS = {date(2027, 6, 2): "Festa della Repubblica", date(2027, 12, 25): "Natività"}
CSV = "date,name\n2027-06-02,Festa della Repubblica\n2027-12-25,Natività\n"


def icalendar(*events):
    body = "".join(f"BEGIN:VEVENT\r\nUID:a\r\nSUMMARY:Shut\r\n{event}\r\nEND:VEVENT\r\n" for event in events)
    return f"BEGIN:VCALENDAR\r\nVERSION:2.0\r\n{body}END:VCALENDAR\r\n".encode()


@pytest.mark.parametrize(
    ("name", "day", "reason"),
    [
        ("it", date(2027, 12, 8), "Immaculate Conception"),
        ("de_by", date(2027, 1, 6), "Epiphany"),
        ("DE", date(2027, 1, 6), None),
        (" Nyse ", date(2027, 3, 26), "Good Friday"),
        ("SA", date(2027, 1, 8), "Friday"),
        ("SA", date(2027, 1, 10), None),
    ],
)
def test_public_calendars(name, day, reason):
    assert public_calendar(name).why_closed(day) == reason


@pytest.mark.parametrize(("name", "meant"), [("NYSEE", "NYSE"), ("Italy", "IT")])
def test_an_unknown_calendar_gets_a_suggestion(name, meant):
    with pytest.raises(UnknownCalendar, match=f"Did you mean '{meant}'"):
        Cron("@daily", calendar=name).series()


def test_own_days_win_over_the_base_and_survive_storage():
    shop = Calendar("shop", "Mon-Sat", public_calendar("IT"), {date(2027, 12, 9): "stock"}, [date(2027, 12, 8)])
    loaded = Calendar.load("shop", json.loads(json.dumps(shop.definition())), public_calendar)
    assert loaded == shop
    reasons = [loaded.why_closed(date(2027, 12, day)) for day in (8, 9, 11, 12, 25)]
    assert reasons == [None, "stock", None, "Sunday", "Christmas Day"]
    assert Calendar("branch", base=shop).definition() == {"base": "shop"}


@pytest.mark.parametrize("value", ["Sun-Tue", "sunday to tuesday", "Su, Mo and Tu", ["Sun", "Mon - Tue"], [6, 0, 1]])
def test_weekdays(value):
    assert read_weekdays(value) == {6, 0, 1}


@pytest.mark.parametrize(
    "data",
    [
        *(CSV.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CSV.replace(",", ";").replace("\n", "\r").encode(),
        f"Holidays,\nExported,2027-01-05\n,\n{CSV}\n,\n".encode(),
        "Festa della Repubblica\t02/06/2027\nNatività\t25/12/2027".encode(),
        'Day,Date,Holiday\nWed,"June 2, 2027",Festa della Repubblica\nSat,25-Dec-27,Natività'.encode(),
    ],
)
def test_csv_as_people_save_it(data):
    assert read_dates(data) == HOLIDAYS


def test_csv_ranges_include_their_end():
    assert [day.day for day in read_dates(b"Start,End\n2027-08-09,2027-08-11\n2027-08-20,\n")] == [9, 10, 11, 20]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"date\n03/04/2027", "line 2: .*ambiguous"),
        (b"25/12/2027\n12/26/2027\n03/04/2027", "line 3: .*ambiguous"),
        (b"2027-02-30,x\n2027-03-01,y", "line 1"),
        (b"2027-3,x\n2027-03-01,y", "line 1"),
        (b"2027-03-01,x\nEaster,y", "line 2"),
        (b"2027-03-01,2027-03-05", "several dates"),
        (b"", "no date"),
        (icalendar("DTSTART:20271224T130000\r\nDTEND:20271224T180000"), "part of 2027-12-24"),
        (icalendar("DTSTART:soon"), "iCalendar|cannot be read"),
        (icalendar("DTSTART:20270101", "DTSTART:20270102")[:-30], "iCalendar|no date"),
    ],
)
def test_a_list_is_never_read_in_part(data, message):
    with pytest.raises(InvalidSchedule, match=message):
        read_dates(data)


@pytest.mark.parametrize(
    ("events", "days"),
    [
        (["DTSTART;VALUE=DATE:20270809\r\nDTEND;VALUE=DATE:20270811"], ["2027-08-09", "2027-08-10"]),
        (["DTSTART;VALUE=DATE:20270809 \r\nDURA\r\n TION:P2D"], ["2027-08-09", "2027-08-10"]),
        (["DTSTART:20270809T000000\r\nDTEND:20270809T235900", "DTSTART:20270101\r\nSTATUS:CANCELLED"], ["2027-08-09"]),
        (
            ["DTSTART:20271125\r\nRRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH;COUNT=3\r\nEXDATE;VALUE=DATE:20281123"],
            ["2027-11-25", "2029-11-22"],
        ),
        (
            ["DTSTART:20270501\r\nRRULE:FREQ=YEARLY;COUNT=2", "DTSTART:20280502\r\nRECURRENCE-ID:20280501"],
            ["2027-05-01", "2028-05-02"],
        ),
    ],
)
def test_icalendar(events, days):
    assert read_dates(icalendar(*events)) == dict.fromkeys(map(date.fromisoformat, days), "Shut")


def test_an_endless_event_runs_to_2099():
    assert max(read_dates(icalendar("DTSTART:20271225\r\nRRULE:FREQ=YEARLY"))) == date(2099, 12, 25)
