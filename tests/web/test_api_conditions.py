"""Versions, idempotency keys and dry runs in the API."""

import pytest

from bpmn_schedule import Cron, Event, Simple

DAILY = {"event": "e", "cron_expression": "0 6 * * *"}


@pytest.mark.parametrize("backend", ["sqlite", "postgres", "mariadb"])
def test_a_request_with_an_idempotency_key_acts_once(client, scheduler):
    def twice(method, path, body=None):
        first, second = (
            client.request(method, path, json=body, headers={"Idempotency-Key": method + path}) for _ in range(2)
        )
        assert first.is_success and (first.status_code, first.json()) == (second.status_code, second.json())
        return first.json()

    id = twice("POST", "/api/schedules", DAILY)["id"]
    twice("POST", f"/api/schedules/{id}/run-now")
    twice("POST", "/api/schedules/bulk", {"action": "run-now", "schedules": [id]})
    assert twice("PATCH", f"/api/schedules/{id}", {"name": "New"})["changed"]
    twice("POST", f"/api/schedules/{id}/backfill", {"start": "2027-02-27", "end": "2027-02-27"})
    twice("PATCH", "/api/calendars/Plant", {"base": "IT"})
    twice("DELETE", "/api/calendars/Plant")
    reused = client.post(
        "/api/schedules", json=DAILY | {"event": "f"}, headers={"Idempotency-Key": "POST/api/schedules"}
    )
    assert (reused.status_code, reused.json()["error"]["parameter"]) == (422, "Idempotency-Key")
    assert [each.fired for each in scheduler.schedules()] == [3]


@pytest.mark.parametrize(
    ("path", "field"), [("/api/schedules/report", "timezone"), ("/api/calendars/Plant", "timezone")]
)
def test_a_change_to_an_old_version_is_refused(client, scheduler, path, field):
    scheduler.create(Cron("0 6 * * *"), Event("e"), key="report")
    scheduler.calendars.edit("Plant")
    read = client.get(path)
    assert read.headers["etag"] == f'"{read.json()["version"]}"'
    condition = {"If-Match": read.headers["etag"]}
    answers = [client.patch(path, json={field: zone}, headers=condition) for zone in ("Asia/Tokyo", "Europe/Rome")]
    assert [each.status_code for each in answers] == [200, 412] and "Tokyo" in client.get(path).text
    assert client.patch("/api/calendars/plant", json={}, headers={"If-None-Match": "*"}).status_code == 412


@pytest.mark.parametrize("backend", ["sqlite", "postgres", "mariadb"])
def test_every_write_to_a_schedule_needs_the_version_that_it_names(client, scheduler):
    def state():
        return scheduler.changes("report"), [each.id for each in scheduler.firings()]

    old = scheduler.create(Cron("0 6 * * *"), Event("e"), key="report").version
    scheduler.reschedule("report", name="Meanwhile")
    named, replacing = {"schedule": "report"}, DAILY | {"key": "report", "if_exists": "update"}
    for path, body in [
        *((f"schedules/report/{control}", None) for control in ("pause", "resume", "run-now", "repair")),
        ("schedules/report/backfill", {"start": "2027-02-27", "end": "2027-02-27"}),
        ("operations/PauseSchedule", named),
        ("operations/Reschedule", named | {"timezone": "Asia/Tokyo"}),
        ("operations/CronScheduleEvent", replacing | {"name": "Replaced"}),
        ("schedules", replacing | {"name": "Again"}),
        ("schedules/report/cancel", None),
    ]:
        before, current = state(), scheduler.get("report").version
        assert client.post(f"/api/{path}", json=body, headers={"If-Match": old}).status_code == 412, path
        assert state() == before
        headers = {"If-Match": f'"{current}"'} | ({"Idempotency-Key": path} if body else {})
        assert client.post(f"/api/{path}", json=body, headers=headers).status_code == 200, path
        assert state() != before or path.endswith("repair")
    bulk = {"action": "pause", "schedules": [scheduler.create(Cron("0 7 * * *"), Event("e"), key="other").key]}
    (row,) = client.post("/api/schedules/bulk", json=bulk | {"versions": {"other": old}}).json()["items"]
    assert (row["error"]["code"], scheduler.get("other").state) == ("ScheduleConflict", "active")
    for path, body in (("schedules/bulk", bulk), ("schedules", DAILY)):
        assert (
            client.post(f"/api/{path}", json=body, headers={"If-Match": old}).json()["error"]["parameter"] == "If-Match"
        )


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "operations/CancelSchedule", {"schedule": "nudge"}),
        ("POST", "operations/Reschedule", {"schedule": "nudge", "rule": "-"}),
        ("PATCH", "calendars/Plant", {"closed": ["2027-03-02"]}),
        ("PATCH", "calendars/Plant", {"closed": ["2027-03-02"], "dry_run": True}),
    ],
)
def test_a_change_that_strands_an_instance_says_so(client, scheduler, method, path, body):
    scheduler.calendars.edit("Plant")
    scheduler.instances.report("order-1", "ordering", catches=["reminder"])
    last_day = Simple("2027-03-02 09:00", calendar="Plant", end_time="2027-03-02")
    scheduler.create(last_day, Event("reminder", to="order-1"), key="nudge")
    assert client.patch("/api/calendars/Plant", json={"closed": ["2027-03-09"]}).json()["warning"] is None
    assert "Instance order-1 w" in client.request(method, f"/api/{path}", json=body).json()["warning"]


def test_a_bulk_change_has_a_dry_run_and_an_outcome_for_each_row(client, scheduler):
    ids = [scheduler.create(Cron(f"0 {hour} * * *"), Event("e")).id for hour in (5, 6, 7)]
    body = {"action": "reschedule", "schedules": ids, "changes": {"cron_expression": "0 7 * * *"}}
    foreseen = client.post("/api/schedules/bulk", json=body | {"dry_run": True}).json()["items"]
    assert [each["changed"] for each in foreseen] == [True, True, False]
    assert [foreseen[0][side]["next_time"][11:16] for side in ("before", "after")] == ["05:00", "07:00"]
    scheduler.reschedule(ids[1], name="Meanwhile")
    versions = {each["schedule"]: each["before"]["version"] for each in foreseen}
    for dry_run in (True, False):
        done = client.post("/api/schedules/bulk", json=body | {"versions": versions, "dry_run": dry_run}).json()
        outcomes = [(each["changed"], each["error"] and each["error"]["code"]) for each in done["items"]]
        assert outcomes == [(True, None), (False, "ScheduleConflict"), (False, None)]
