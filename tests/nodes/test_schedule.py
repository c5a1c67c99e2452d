"""Schedules: the timetable alone, then on the engine with a wall clock that the test sets."""

from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from plantline_engine.model import calls
from plantline_engine.nodes import schedule
from plantline_engine.nodes._cron import Cron
from tests.support.plant import chain, problems
from tests.support.waiting import eventually

MISSED, BUSY = "engine was not running", "body too slow for cadence"
DAILY = "cron: '0 6 * * *', timezone: UTC"


def instant(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def fires(expression, zone, after, count):
    cron, slot, found = Cron(expression, ZoneInfo(zone)), instant(after), []
    for _ in range(count):
        slot = cron.after(slot)
        found.append(f"{datetime.fromtimestamp(slot / 1000, cron.zone):%m-%d %H:%M%z}")
    return found


def scheduled(settings, node="{type: mock.call}", **pipeline):
    return chain(node, trigger=f"{{type: schedule.trigger, {settings}}}", **pipeline)


class MockClock:
    """The wall clock as schedules see it. It runs on from wherever it is set."""

    def __init__(self):
        self._real, self._ahead, self.looks = schedule.wall_clock, 0, 0

    def __call__(self):
        self.looks += 1
        return self._real() + self._ahead

    def set(self, text):
        self._ahead = instant(text) - self._real()

    async def step(self, text):
        """Set it, and wait until the trigger has acted on that."""
        self.set(text)
        looks = self.looks
        await eventually(lambda: self.looks > looks + 1)


@pytest.fixture
def clock(monkeypatch):
    clock = MockClock()
    clock.set("2027-05-03T05:00Z")
    monkeypatch.setattr(schedule, "wall_clock", clock)
    monkeypatch.setattr(schedule, "RECHECK", 0.01)
    return clock


async def metadata(plant):
    await plant.engine.journal.committed()
    return [(await plant.detail(run.id)).trigger["_metadata"] for run in await plant.runs()]


async def slots(plant):
    return [about["scheduledAt"][5:16] for about in await metadata(plant)]


async def skips(plant):
    await plant.engine.journal.committed()
    return (await plant.pipeline()).metrics.skips


async def listening(plant):
    await plant.until(calls.ListPipelines(), lambda p: p[0].triggers[0].health.state == "up")


def test_a_daily_time_that_daylight_saving_skips_or_repeats_fires_once():
    assert fires("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00Z", 3) == [
        "03-27 02:30+0100",
        "03-28 03:00+0200",
        "03-29 02:30+0200",
    ]
    assert fires("30 2 * * *", "Europe/Berlin", "2027-10-30T00:00Z", 3) == [
        "10-30 02:30+0200",
        "10-31 02:30+0200",
        "11-01 02:30+0100",
    ]
    assert fires("30 2 31 10 *", "Europe/Berlin", "2027-01-01T00:00Z", 1) == ["10-31 02:30+0200"]


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe"]
)
@pytest.mark.parametrize("time", ["0 0", "15 2", "45 1", "30 23"])
def test_a_daily_job_fires_on_each_day_of_the_year_once(zone, time):
    days = [fire[:5] for fire in fires(f"{time} * * *", zone, "2027-01-01T00:00Z", 365)]
    assert len(set(days)) == 365


@pytest.mark.parametrize("start", ["2027-03-27T22:00Z", "2027-10-30T22:00Z"])
def test_a_frequent_job_keeps_its_pace_through_a_change(start):
    cron, moments = Cron("*/20 * * * *", ZoneInfo("Europe/Berlin")), [instant(start)]
    for _ in range(18):
        moments.append(cron.after(moments[-1]))
    assert {later - sooner for sooner, later in pairwise(moments)} == {20 * 60_000}


@pytest.mark.parametrize("start", ["2027-03-27T23:10:07Z", "2027-10-30T23:10:07Z"])
@pytest.mark.parametrize("text", ["*/7 * * * *", "0,30 2,3 * * *", "5,50 */9 1-3 * * *", "@hourly"])
def test_counting_missed_fires_agrees_with_going_through_them(text, start):
    cron, first = Cron(text, ZoneInfo("Europe/Berlin")), instant(start)
    until, count, latest = first + 27 * 3_600_000, 0, first
    while (slot := cron.after(latest)) <= until:
        count, latest = count + 1, slot
    assert cron.due(first, until) == (count, latest)


def test_seconds_come_first():
    cron = Cron("15 30 6 * * *", ZoneInfo("UTC"))
    assert cron.after(instant("2027-05-03T00:00Z")) == instant("2027-05-03T06:30:15Z")


def test_a_day_and_a_weekday_combine_as_or_with_a_warning_and_a_preview(clock):
    assert fires("0 6 5 * mon", "UTC", "2027-05-01T00:00Z", 3) == [
        f"05-{day} 06:00+0000" for day in ("03", "05", "10")
    ]
    assert problems(scheduled("cron: 0 6 5 * mon, timezone: UTC")) == [
        "4: warning: node 'start', cron: it fires on the day and also on the weekday: "
        "Mon 2027-05-03 06:00, Wed 2027-05-05 06:00, Mon 2027-05-10 06:00, ..."
    ]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("cron: 0 0 30 2 *", ", cron: it never fires"),
        ("cron: 0 25 * * *", ", cron: '25' cannot be the hour, which is 0 to 23"),
        ("cron: 0 6 * * someday", ", cron: 'someday' cannot be the weekday"),
        ("cron: R * * * *", ", cron: 'r' cannot be the minute"),
        ("cron: 0 6 8 * 1#2", ", cron: '1#2' picks a day of the month already"),
        ("cron: 0 6 * *", ", cron: write 5 fields"),
        ("cron: 0 6 * * *, timezone: Berlin", ", timezone: 'Berlin' is not a time zone"),
        ("interval: 99ms", ", interval: must be from 100ms to 365d"),
        ("interval: 1s, cron: 0 6 * * *", ", interval: set cron or interval, not both"),
        ("interval: 1h, timezone: UTC", ", timezone: an interval has no use for a time zone"),
        ("interval: 1s, payload: {at: '{{ Date.now() }}'}", ", payload: it takes no {{ }}"),
        ("missed: skip", ": say when"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(settings, said):
    (problem,) = problems(scheduled(settings))
    assert problem.startswith(f"4: node 'start'{said}")


def test_hours_with_no_zone_get_a_warning():
    assert "its hours are in UTC" in problems(scheduled("cron: '@daily'"))[0]
    assert problems(scheduled("cron: '*/5 * * * *'")) == []


async def test_an_interval_does_not_drift_and_gives_its_payload(plant, world):
    await plant.apply(scheduled("interval: 100ms, payload: {line: 1}"))
    runs = await plant.ended(4)
    moments = [instant(about["scheduledAt"]) for about in await metadata(plant)]
    assert {(moment - moments[0]) % 100 for moment in moments} == {0}
    assert moments == sorted(set(moments))
    assert (runs[0].triggered_by, world.calls[0]) == ("schedule", {"line": 1})


async def test_a_fire_is_skipped_while_the_run_before_is_unfinished(plant, world):
    await plant.apply(scheduled("interval: 100ms", "{type: mock.call, gate: go}"))
    await plant.until(calls.ListPipelines(), lambda p: p[0].metrics.skips.get(BUSY, 0) >= 2)
    await plant.crash()
    before = (await skips(plant))[BUSY]
    await plant.until(calls.ListPipelines(), lambda p: p[0].metrics.skips[BUSY] >= before + 2)
    assert len(await plant.runs()) == 1
    world.gates["go"].set()
    await plant.ended(2)


async def test_a_timer_that_wakes_early_fires_nothing_before_its_instant(plant, clock):
    await plant.apply(scheduled(DAILY))
    await clock.step("2027-05-03T05:59:30Z")
    assert await slots(plant) == []
    clock.set("2027-05-03T05:59:59.900Z")
    await plant.ended(1)
    assert await slots(plant) == ["05-03T06:00"]


async def test_a_clock_that_is_set_back_repeats_no_fire_even_across_a_crash(plant, clock):
    await plant.apply(scheduled(DAILY))
    await clock.step("2027-05-03T06:05Z")
    await plant.ended(1)
    await clock.step("2027-05-03T05:30Z")
    await plant.crash()
    await listening(plant)
    await clock.step("2027-05-03T06:00:01Z")
    await clock.step("2027-05-04T06:00:01Z")
    assert await slots(plant) == ["05-03T06:00", "05-04T06:00"]


async def test_a_clock_that_was_years_ahead_does_not_silence_the_schedule(plant, clock):
    await plant.apply(scheduled(DAILY))
    await clock.step("2029-05-03T12:00Z")
    assert await skips(plant) == {MISSED: 732}
    await clock.step("2027-05-03T05:00Z")
    await clock.step("2027-05-03T06:00:01Z")
    assert await slots(plant) == ["05-03T06:00"]


@pytest.mark.parametrize("moment", ["2027-05-03T04:00Z", "2027-05-03T07:00Z"])
async def test_an_interval_goes_on_evenly_when_the_clock_is_set(plant, clock, moment):
    await plant.apply(scheduled("interval: 100ms"))
    await clock.step(moment)
    await plant.ended(len(await plant.runs()) + 2)
    assert MISSED not in await skips(plant)


@pytest.mark.parametrize(
    ("policy", "missed", "caught_up"), [("skip", 3, []), ("run_once", 2, ["05-05T06:00"])]
)
async def test_fires_during_downtime_are_recorded_and_the_next_slot_is_kept(
    plant, clock, policy, missed, caught_up
):
    await plant.apply(scheduled(f"{DAILY}, missed: {policy}"))
    await plant.stop()
    clock.set("2027-05-05T12:00Z")
    await plant.start()
    await listening(plant)
    assert [about["catchUp"] for about in await metadata(plant)] == [True] * len(caught_up)
    await plant.restart()
    await listening(plant)
    await clock.step("2027-05-06T06:00:01Z")
    assert await slots(plant) == [*caught_up, "05-06T06:00"]
    assert await skips(plant) == {MISSED: missed}


async def test_a_month_of_missed_seconds_is_counted(plant, clock):
    await plant.apply(scheduled("cron: '* * 12 * * *', timezone: UTC"))
    await plant.stop()
    clock.set("2027-06-02T05:00Z")
    await plant.start()
    await listening(plant)
    assert await skips(plant) == {MISSED: 30 * 3600}


async def test_an_interval_keeps_its_phase_through_a_restart(plant, clock):
    await plant.apply(scheduled("interval: 1h"))
    await plant.stop()
    clock.set("2027-05-03T07:59:59Z")
    await plant.start()
    await plant.ended(1)
    assert (await slots(plant), await skips(plant)) == (["05-03T08:00"], {MISSED: 2})


async def test_time_spent_disabled_or_under_another_rule_is_not_made_up_for(plant, clock):
    await plant.apply(scheduled(f"{DAILY}, missed: run_once"))
    await plant.ask(calls.SetEnabled("test", enabled=False, node="start"))
    clock.set("2027-05-05T12:00Z")
    await plant.restart()
    await plant.ask(calls.SetEnabled("test", enabled=True, node="start"))
    await plant.apply(scheduled("cron: '0 11 * * *', timezone: UTC, missed: run_once"))
    assert (await slots(plant), await skips(plant)) == ([], {})


async def test_fires_of_a_disabled_pipeline_and_in_maintenance_are_counted_skips(plant, clock):
    await plant.apply(scheduled(DAILY))
    await plant.ask(calls.SetMaintenance(on=True, reason="a drill"))
    await clock.step("2027-05-03T06:00:01Z")
    await plant.ask(calls.SetEnabled("test", enabled=False))
    await clock.step("2027-05-04T06:00:01Z")
    assert await skips(plant) == {"workspace maintenance": 1, "pipeline disabled": 1}
    assert await slots(plant) == []
