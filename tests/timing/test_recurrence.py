import pytest

from bpmn_schedule.errors import InvalidSchedule
from bpmn_schedule.timing import Recurrence

# Rules and dates from the examples in RFC 5545, section 3.8.5.3. A trailing "." says that the series ends there.
RFC_EXAMPLES = """
970902 FREQ=DAILY;COUNT=3 970902 970903 970904 .
970902 FREQ=DAILY;INTERVAL=10;COUNT=5 970902 970912 970922 971002 971012 .
980101 FREQ=YEARLY;UNTIL=20000131T140000Z;BYMONTH=1;BYDAY=SU,MO,TU,WE,TH,FR,SA 980101 980102 980103
970902 FREQ=WEEKLY;COUNT=10 970902 970909 970916 970923 970930 971007 971014 971021 971028 971104 .
970902 FREQ=WEEKLY;UNTIL=19971007T000000Z;WKST=SU;BYDAY=TU,TH 970902 970904 970909 970911 970916 970918 970923
970902 FREQ=WEEKLY;INTERVAL=2;COUNT=8;WKST=SU;BYDAY=TU,TH 970902 970904 970916 970918 970930 971002 971014 971016 .
970905 FREQ=MONTHLY;UNTIL=19971224T000000Z;BYDAY=1FR 970905 971003 971107 971205 .
970907 FREQ=MONTHLY;INTERVAL=2;COUNT=10;BYDAY=1SU,-1SU 970907 970928 971102 971130 980104 980125 980301 980329
970922 FREQ=MONTHLY;COUNT=6;BYDAY=-2MO 970922 971020 971117 971222 980119 980216 .
970928 FREQ=MONTHLY;BYMONTHDAY=-3 970928 971029 971128 971229 980129 980226
970930 FREQ=MONTHLY;COUNT=10;BYMONTHDAY=1,-1 970930 971001 971031 971101 971130 971201 971231 980101 980131 980201 .
970910 FREQ=MONTHLY;INTERVAL=18;COUNT=10;BYMONTHDAY=10,11,12,13,14,15 970910 970911 970912 970913 970914 970915 990310
970310 FREQ=YEARLY;INTERVAL=2;COUNT=10;BYMONTH=1,2,3 970310 990110 990210 990310 010110 010210 010310 030110
970101 FREQ=YEARLY;INTERVAL=3;COUNT=10;BYYEARDAY=1,100,200 970101 970410 970719 000101 000409 000718 030101
970519 FREQ=YEARLY;BYDAY=20MO 970519 980518 990517
970512 FREQ=YEARLY;BYWEEKNO=20;BYDAY=MO 970512 980511 990517
970313 FREQ=YEARLY;BYMONTH=3;BYDAY=TH 970313 970320 970327 980305
970902 FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13 980213 980313 981113 990813 001013
970913 FREQ=MONTHLY;BYDAY=SA;BYMONTHDAY=7,8,9,10,11,12,13 970913 971011 971108 971213 980110
961105 FREQ=YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8 961105 001107 041102
970904 FREQ=MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3 970904 971007 971106 .
970929 FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2 970929 971030 971127 971230 980129 980226 980330
970805 FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO 970805 970810 970819 970824 .
970805 FREQ=WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU 970805 970817 970819 970831 .
"""


def shown(text, n, form, now="1990-01-01", **options):
    return [f"{time:{form}}" for time in Recurrence(text, **options).preview(n, now)]


@pytest.mark.parametrize("example", RFC_EXAMPLES.strip().splitlines())
def test_rfc_examples_by_day(example):
    start, rule, *days = example.split()
    text = f"DTSTART;TZID=America/New_York:19{start}T090000\r\nRRULE:{rule}"
    assert shown(text, len(days), "%y%m%d %H:%M") == [f"{day} 09:00" for day in days if day != "."]


@pytest.mark.parametrize(
    ("rule", "n", "last"),
    [
        ("FREQ=MINUTELY;INTERVAL=15;COUNT=6", 99, "02 10:15"),
        ("FREQ=MINUTELY;INTERVAL=90;COUNT=4", 99, "02 13:30"),
        ("FREQ=DAILY;BYHOUR=9,10,11,12,13,14,15,16;BYMINUTE=0,20,40", 25, "03 09:00"),
        ("FREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11,12,13,14,15,16", 25, "03 09:00"),
    ],
)
def test_rfc_examples_within_a_day(rule, n, last):
    assert shown(rule, n, "%d %H:%M", start_time="1997-09-02 09:00", timezone="America/New_York")[-1] == last


def test_rfc_example_of_a_day_that_does_not_exist():
    days = shown("DTSTART:20070115T090000 RRULE:FREQ=MONTHLY;BYMONTHDAY=15,30;COUNT=5", 9, "%m%d")
    assert days == ["0115", "0130", "0215", "0315", "0330"]


@pytest.mark.parametrize(
    "exclusion",
    [
        "EXDATE:20270302T080000Z",
        "EXDATE:20270302T090000",
        "EXDATE;VALUE=DATE:20270302,20270410",
        "exdate;tzid=America/New_York:20270302T030000",
    ],
)
def test_an_excluded_date_still_counts(exclusion):
    text = f"DTSTART;TZID=Europe/Rome:20270301T090000\n  RRULE:FREQ=DAILY;COU\n NT=3\n{exclusion}\n"
    assert shown(text, 9, "%d") == ["01", "03"]
    assert Recurrence(Recurrence(text).rrule) == Recurrence(text)


def test_without_a_start_the_rule_starts_at_creation():
    now = "2027-03-01 08:17:43.5"
    assert shown("FREQ=DAILY;COUNT=2", 9, "%d %X", now) == ["01 08:17:43", "02 08:17:43"]
    assert shown("freq=daily; byhour=9;", 1, "%d %X", now) == ["01 09:00:00"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("FREQ=DAILY;BYDAYS=MO", {}, "Did you mean 'BYDAY'"),
        ("FREQ=DAYLY", {}, "Did you mean 'daily'"),
        ("BYDAY=MO", {}, "no FREQ"),
        ("FREQ=DAILY;COUNT=2;UNTIL=20270101", {}, "both COUNT and UNTIL"),
        ("FREQ=WEEKLY;BYDAY=1MO", {}, "numbered BYDAY"),
        ("FREQ=WEEKLY;BYMONTHDAY=1", {}, "does not go with"),
        ("FREQ=DAILY\nRDATE:20270101", {}, "Remove RDATE"),
        ("RRULE:FREQ=DAILY\nRRULE:FREQ=WEEKLY", {}, "exactly one rule"),
        ("DTSTART:20270101\nFREQ=DAILY", {"start_time": "2027-02-01"}, "Give only one"),
        ("DTSTART;TZID=Europe/Rome:20270101T090000\nFREQ=DAILY", {"timezone": "UTC"}, "differs"),
    ],
)
def test_errors(text, options, message):
    with pytest.raises(InvalidSchedule, match=message):
        Recurrence(text, **options)
