"""Recurring windows: what a user may write, and when they are open."""

import zoneinfo
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._cluster.disruption.schedule import (
    next_period,
    open_period,
    periods,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.durations import (
    Measurement,
    expected_duration,
)
from ansible_collections.bronze.talos.plugins.module_utils._inventory.settings import parse_variables
from ansible_collections.bronze.talos.plugins.module_utils._inventory.variables import windows as variables

BERLIN = "Europe/Berlin"


def parse(value):
    return parse_variables(variables.WindowVariables, {"talos_windows": value}).windows


def windows(*rows):
    return parse([dict(zip(("start", "duration", "timezone"), row, strict=False)) for row in rows])


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def first_periods(given, now, count):
    return [f"{each.opens:%d %H:%M}-{each.closes:%d %H:%M}" for each in islice(periods(given, utc(now)), count)]


@pytest.mark.parametrize(
    ("now", "is_open"),
    [
        ("2027-01-01T20:59:59", False),
        ("2027-01-01T21:00", True),
        ("2027-01-02T02:59:59.5", True),
        ("2027-01-02T03:00", False),
        ("2027-01-02T22:00", False),
    ],
)
def test_a_window_that_opens_on_friday_lasts_into_saturday(now, is_open):
    assert bool(open_period(windows(("0 22 * * FRI", "6h", BERLIN)), utc(now))) is is_open


# Berlin's clocks jump from 02:00 to 03:00 on 28 March 2027, and from 03:00 to 02:00 on 31 October, at 01:00 UTC.
@pytest.mark.parametrize(
    ("window", "now", "expected"),
    [
        pytest.param(
            ("30 2 * * *", "1h"), "2027-03-27T12:00", ["28 01:00-28 02:00", "29 00:30-29 01:30"], id="skipped"
        ),
        pytest.param(("0 1 * * *", "3h"), "2027-03-28T02:30", ["28 00:00-28 03:00", "28 23:00-29 02:00"], id="spring"),
        pytest.param(("30 2 * * *", "20m"), "2027-10-30T12:00", ["31 00:30-31 00:50", "01 01:30-01 01:50"], id="twice"),
        pytest.param(("30 2 * * *", "20m"), "2027-10-31T01:35", ["01 01:30-01 01:50", "02 01:30-02 01:50"], id="again"),
        pytest.param(("30 2 * * *", "1h"), "2027-10-31T01:10", ["31 00:30-31 01:30", "01 01:30-01 02:30"], id="across"),
        pytest.param(("0 1 * * *", "3h"), "2027-10-31T01:30", ["30 23:00-31 02:00", "01 00:00-01 03:00"], id="autumn"),
    ],
)
def test_on_the_nights_on_which_clocks_change_a_window_opens_once_and_keeps_its_length(window, now, expected):
    assert first_periods(windows((*window, BERLIN)), now, 2) == expected


@pytest.mark.parametrize("zone", [BERLIN, "America/Santiago", "Australia/Lord_Howe"])
@pytest.mark.parametrize("start", ["0 0 * * *", "15 2 * * *", "30 23 * * *"])
def test_every_day_of_a_year_has_one_window_whenever_it_is_asked_for(zone, start):
    given = windows((start, "90m", zone))
    year = list(islice(periods(given, utc("2027-01-01T06:00")), 365))
    assert len({each.opens.astimezone(each.zone).date() for each in year}) == 365
    for each in year:
        if (each.opens - timedelta(1)).astimezone(each.zone).dst() != each.closes.astimezone(each.zone).dst():
            moments = (each.opens + timedelta(minutes=minutes) for minutes in range(0, 90, 5))
            assert {open_period(given, moment) for moment in moments} == {each}
            assert open_period(given, each.closes) is None


def test_windows_that_overlap_or_adjoin_are_one_even_in_different_zones():
    given = windows(("0 22 * * *", "2h"), ("0 1 * * *", "3h", BERLIN), ("0 1 * * *", "1h"), ("1 3 * * *", "1h"))
    assert first_periods(given, "2027-01-01T23:00", 2) == ["01 22:00-02 03:00", "02 03:01-02 04:01"]


def test_windows_that_never_close_are_open_for_days():
    now = utc("2027-01-01T12:00")
    assert open_period(windows(("0 * * * *", "1h")), now).closes - now >= timedelta(days=2)


def test_the_next_window_is_the_next_that_is_long_enough():
    given, now = windows(("0 2 * * *", "1h"), ("0 3 * * SUN", "1h"), ("0 8 1 6 *", "5h")), utc("2027-01-01T02:30")
    found = [next_period(given, now, timedelta(minutes=minutes)) for minutes in (40, 90, 200, 400)]
    assert [each and f"{each.opens:%m-%d}" for each in found] == ["01-02", "01-03", "06-01", None]


def test_one_window_needs_no_list_and_a_zone_no_capitals():
    (window,) = parse({"start": " 0\t2 * * sat ", "duration": "1H30M", "timezone": " europe/berlin"})
    period = next(periods([window], utc("2027-01-01T00:00")))
    assert period.show(period.closes) == "Sat 2027-01-02 03:30 CET"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": "02:00"}, "0.start: it must be five cron fields"),
        ({"start": 120}, "0.start: it must be five cron fields"),
        ({"start": "0 0 2 * * *"}, "0.start: it must be five cron fields"),
        ({"start": "0 24 * * *"}, "0.start: the hour of '0 24"),
        ({"start": "0 2 30 2 *"}, "0.start: the day of month of"),
        ({"start": "0 2 */31 2 MON#5"}, "0.start: no date matches"),
        ({"duration": 4}, "0.duration: 4 has no unit"),
        ({"duration": 0}, "0.duration: it must be more than 0"),
        ({"duration": "999999d"}, "0.duration: .* at most 31d"),
        ({"timezone": "Europe/Berln"}, "0.timezone: .*Did you mean Europe/Berlin"),
        ({"timezone": "Europe"}, "0.timezone: 'Europe' is not a time zone"),
        ({"timezone": "../Berlin"}, "0.timezone: '../Berlin' is not a time zone"),
        ({"timezone": "+01:00"}, "0.timezone: .* is not a time zone"),
        ({"end": "05:00"}, "0.end: there is no such key"),
    ],
)
def test_a_bad_window_is_refused_with_its_cause(change, message):
    with pytest.raises(Refusal, match=f"talos_windows.{message}"):
        parse([{"start": "0 2 * * *", "duration": "4h", **change}])


def test_a_machine_without_a_zone_database_uses_the_one_from_requirements():
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        assert first_periods(windows(("0 2 * * *", "1h", BERLIN)), "2027-07-01T12:00", 1) == ["02 00:00-02 01:00"]
    finally:
        zoneinfo.reset_tzpath()


@pytest.mark.parametrize(
    ("minutes", "days_ago", "expected"),
    [
        pytest.param([], 0, 0, id="nothing seen"),
        pytest.param([10, 50, 12], 0, 50, id="the longest"),
        pytest.param([10, 600, 12], 0, 120, id="one outlier closes half of a window"),
        pytest.param([10, 600, 500], 0, 500, id="two are no outliers"),
        pytest.param([600], 1, 600, id="the only one counts in full"),
        pytest.param([600], 4, 120, id="but not for ever"),
    ],
)
def test_the_expected_duration(minutes, days_ago, expected):
    now = utc("2027-01-10T00:00")
    seen = [Measurement(int((now - timedelta(days_ago)).timestamp()), each * 60) for each in minutes]
    assert expected_duration(seen, now, timedelta(hours=4)) == timedelta(minutes=expected)
