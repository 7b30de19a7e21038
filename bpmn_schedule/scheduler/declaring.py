"""Schedules that code or a diagram declares, as opposed to creates: declaring the same one again does nothing."""

from contextlib import suppress
from hashlib import blake2b

from bpmn_schedule.errors import NeverFires
from bpmn_schedule.model.codec import to_json
from bpmn_schedule.model.ids import new_id
from bpmn_schedule.model.schedule import ACTIVE, CANCELLED, PAUSED
from bpmn_schedule.scheduler import control, defining
from bpmn_schedule.scheduler.ledger import Ledger
from bpmn_schedule.scheduler.request import Caller, Request
from bpmn_schedule.storage import schedules
from bpmn_schedule.timing import Timing


def declare(ledger: Ledger, request: Request, caller: Caller, *, revive: bool = False) -> None:
    """Create the schedule, or move it if the declaration has changed. An operator's pause or change is left alone.

    One that has run its course stays ended, even once it is cleaned up. With `revive`, an endless one that was
    cancelled is created anew.
    """
    tx, key = ledger.tx, request.key
    assert tx is not None and key is not None
    if request.timing is None:
        withdraw(ledger, key[0], caller)
        return
    request.id, request.if_exists = new_id(ledger.now), "update"
    ledger.reserve({key: request.id})
    work = _digest(request.timing_text, request.kind, request.target, request.recipient, request.data)
    fingerprint = work + _digest(request.policy, request.name, request.linked_resource)
    before = schedules.declared(tx, key[0]) or ""
    is_live = (holder := ledger.holder(key)) is not None and holder.state in (ACTIVE, PAUSED)
    if caller.deploying and not before and holder and holder.remaining == 0:
        # The timer is back, while the schedule that was retired with it may still have starts in the queue.
        ledger.point(key, request.id)
    # New options alone, such as a priority, must not run again what has ended.
    if not before.startswith(work) or (is_live and before != fingerprint):
        defining.create(ledger, [request], caller)
    elif revive and not is_live and _is_endless(request.timing):
        with suppress(NeverFires):
            defining.create(ledger, [request], caller)
    if before != fingerprint:
        schedules.set_declared(tx, key[0], fingerprint)


def _digest(*parts: str | None) -> str:
    return blake2b(to_json(parts).encode(), digest_size=16).hexdigest()


def _is_endless(timing: Timing) -> bool:
    """Whether creating it anew cannot repeat firings that were counted from its creation."""
    definition = timing.definition()
    if timing.kind == "simple":
        return "repeat_interval" in definition and "repeat_count" not in definition
    return timing.kind != "hopex" and "COUNT=" not in definition.get("rrule", "").upper()


def withdraw(ledger: Ledger, key: str, caller: Caller) -> None:
    assert ledger.tx is not None
    holder = ledger.holder((key, ""))
    if holder is None:
        return
    if caller.deploying:
        cut_short = control.retire(ledger, holder, caller.actor)
    else:
        control.cancel(ledger, [holder], caller.actor)
        cut_short = False
    # What has run its course is remembered, so that a rollback does not run it again.
    if cut_short or holder.state == CANCELLED:
        schedules.set_declared(ledger.tx, key, None)
