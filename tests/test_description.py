"""The OpenAPI description against the server that gives it, and the layout of the playground's text."""

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from credence.engines.http_client import HttpClient
from credence.errors import RequestError
from credence.playground.markdown import layout
from credence.scoring.options import ConfidenceOptions
from support import chunks_of, response_events, serve

VALUES = {
    "method": "stated",
    "segments": "sentence",
    "lookahead": {},
    "uncalibrated": "pass",
    "fields": True,
    "claims": True,
}


@pytest.fixture
async def api(fake, tmp_path):
    fake.text = "It is Paris. It is old.\n\nThat is all."
    adapter = await fake.claims_adapter(is_long=False)
    async with serve(fake.engine, [adapter], store=str(tmp_path)) as server, HttpClient(server.url) as client:
        yield client, await client.call("../openapi.json")


def check(described, content, reply):
    jsonschema.validate(reply, content["schema"] | {"components": described["components"]})


def examples_in(described):
    for path, operations in described["paths"].items():
        body = (
            operations.get("post", {}).get("requestBody", {}).get("content", {}).get("application/json", {})
        )
        if "example" in body:
            yield path.removeprefix("/v1/"), body, operations["post"]["responses"]


async def test_each_example_is_taken_and_its_reply_is_as_described(api):
    client, described = api
    routes = [
        found for found in examples_in(described) if found[0] != "completions"
    ]  # the script has no such route
    assert len(routes) == 7
    for route, body, responses in routes:
        check(described, body, body["example"])
        kinds = responses["200"]["content"]
        check(described, kinds["application/json"], await client.call(route, body["example"]))
        if "text/event-stream" in kinds:
            request = body["example"] | {"stream": True, "confidence": {"claims": True}}
            is_named = route == "responses"
            for event in await (
                response_events(client.base_url, request) if is_named else chunks_of(client, request, route)
            ):
                check(described, kinds["text/event-stream"], event)
    for route in ("models", "feedback/queue"):
        content = described["paths"][f"/v1/{route}"]["get"]["responses"]["200"]["content"]["application/json"]
        reply = await client.call(route)
        assert reply["data"]
        check(described, content, reply)


async def test_a_real_plain_completion_and_an_error_are_as_described(server, http):
    async with HttpClient(server.url) as client:
        described = await client.call("../openapi.json")
        [(_, body, responses)] = (found for found in examples_in(described) if found[0] == "completions")
        reply = await client.call("completions", body["example"])
    check(described, responses["200"]["content"]["application/json"], reply)
    refusal = await (await http.post(f"{server.url}/completions", json={})).json()
    check(described, responses["default"]["content"]["application/json"], refusal)


async def test_a_route_lists_no_option_that_it_refuses_on_sight(api):
    client, described = api
    for route, body, _ in examples_in(described):
        fields = described["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]["properties"]
        for name in ConfidenceOptions.model_fields if "confidence" in fields else ():
            is_refused = False
            try:
                await client.call(route, body["example"] | {"confidence": {name: VALUES.get(name, 0.5)}})
            except RequestError as error:
                is_refused = str(error).startswith("Invalid request")
            assert is_refused != (name in fields["confidence"]["anyOf"][0]["properties"]), (route, name)


def walk(nodes):
    for node in nodes:
        yield node
        yield from walk(node[2]) if len(node) == 3 else ()


MARKS = [
    "a 🙂",
    " ",
    "\n",
    "\n\n",
    "**",
    "`",
    "# ",
    "- ",
    "1. ",
    "> ",
    "$",
    "$$",
    r"\(",
    r"\)",
    r"\frac",
    "{",
    "}",
    "^",
]
MARKS += [
    "<script>",
    "[x](javascript:a)",
    "![x](http://a)",
    r"\href{http://a}{b}",
    "|a|b|\n|-|-|\n",
    "&lt;",
    "\\",
]
TAGS = "p br hr h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code strong em s table thead tbody tr th td"


@given(st.lists(st.sampled_from(MARKS), max_size=25).map("".join))
def test_a_layout_holds_only_harmless_elements_and_its_texts_go_forward(source):
    nodes = list(walk(layout(source)))
    for tag, attributes, _ in (node for node in nodes if len(node) == 3):
        assert tag in TAGS.split() or tag.startswith("m")
        assert attributes.keys() <= {"start", "display", "offset"}
    starts = [node[1] for node in nodes if len(node) == 2 and node[1] is not None]
    assert starts == sorted(starts)


def test_prices_are_no_formulas():
    assert layout("From $5 to $6.") == [["p", {}, [["From $5 to $6.", 0]]]]
    assert [node[0] for node in layout(r"So \(x\) or $y$")[0][2]] == ["So ", "math", " or ", "math"]
