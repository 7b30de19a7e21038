"""No request, well formed or not, gets a server error."""

import os

import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from bpmn_schedule.operations.parameters import PARAMETERS
from bpmn_schedule.web.pages.hopex_form import CONTROLS
from tests.support.catalogue import XML

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "5"))
bounded = settings(
    max_examples=EXAMPLES,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def test_schemathesis_finds_no_500(client, busy):
    schema = schemathesis.openapi.from_dict(client.get("/api/openapi.json").json())
    real = {"schedule": busy.schedule.id, "firing": busy.failed.id, "instance": busy.instance.id}
    statuses = []
    for found in schema.get_all_operations():
        operation = found.ok()
        has_input = bool(operation.body or operation.query or operation.path_parameters)
        modes = [GenerationMode.POSITIVE, *[GenerationMode.NEGATIVE] * bool(operation.body or operation.query)]

        @settings(bounded, max_examples=EXAMPLES if has_input else 1)
        @given(st.one_of(operation.as_strategy(generation_mode=mode) for mode in modes), st.booleans())
        def send(case, invented):
            if not invented:
                case.path_parameters.update({name: real[name] for name in real.keys() & case.path_parameters.keys()})
            request = case.as_transport_kwargs(base_url="http://testserver")
            request["content"] = request.pop("data", None)
            request.pop("cookies", None)
            request["headers"] = {"Content-Type": "application/json"}
            statuses.append(client.request(**request).status_code)
            assert statuses[-1] < 500

        send()
    assert {200, 404, 422} <= set(statuses) and 401 not in statuses


def names_of(controls):
    return [name for control in controls for name in (control.name, *names_of(control.children))]


AWKWARD = [
    "",
    " ",
    "-",
    "0",
    "-1",
    "9" * 30,
    "1e999",
    "\0",
    "é",
    "{",
    "[]",
    "{}",
    '{"x": 1}',
    "0001-01-01",
    "9999-12-31",
]
AWKWARD += ["P9999Y", "PT0S", "25:61", "L", "y", "UTC", "IT", "* * * * *", "monthlyrepeat", XML]


def test_no_value_in_a_form_or_an_operation_gets_a_500(client, busy):
    values = st.sampled_from(AWKWARD)
    typed = st.dictionaries(st.sampled_from([*PARAMETERS, *names_of(CONTROLS), "xml", "data"]), values, max_size=3)
    loose = values | st.sampled_from([None, True, 10**30, 1.5, [1], {"id": []}, {"$type": "date", "value": 1}])
    sent = st.dictionaries(st.sampled_from(list(PARAMETERS)), loose, min_size=1, max_size=2)
    paths = st.sampled_from(sorted({path.partition("?")[0] for path in busy.pages}))
    queries = st.dictionaries(
        st.sampled_from(["q", "state", "cursor", "process", "day", "start", "zone", "id"]), values
    )

    @settings(bounded, max_examples=EXAMPLES * 8)
    @given(st.sampled_from(["simple", "cron", "hopex", "rule", "keep"]), typed, sent, paths, queries)
    def send(kind, typed, sent, path, query):
        form = {"kind": kind, "process": "close", "shown-mode": "relative"} | typed
        answers = [
            client.post("/editor", data=form),
            client.post("/editor", data=form | {"id": busy.hopex.id}),
            client.post("/api/schedules", json={"event": "e"} | sent),
            client.patch("/api/schedules/sales", json=sent),
            client.get(path, params=query),
        ]
        assert max(answer.status_code for answer in answers) < 500

    send()
