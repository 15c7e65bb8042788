import json
from contextlib import closing
from http.client import HTTPConnection
from select import select

import pytest
import requests

SUBJECT = {"owner": [0], "parts": [], "place": [], "count": 0}


@pytest.mark.parametrize("route", ["conform/groups", "api/conform/groups"])
def test_editor_route_finds_and_moves(server, route):
    text = {"prompt": "a red cat 🐱 and a blue dog", "groups": ""}
    found = server.post(route, text).json()
    assert found.keys() >= {"words", "groups", "automatic", "editable", "note", "error"}
    assert [word["text"] for word in found["words"] if word["group"] == 1] == ["blue", "dog"]
    assert server.post(route, text | {"word": 3, "group": 2}).json()["groups"] == "* cat\n* dog\n🐱"


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ([], "Send"),
        ({"prompt": 1, "groups": ""}, "Send"),
        ({"prompt": "cat", "groups": "", "word": "0", "group": 0}, "Send"),
        ({"prompt": "cat", "groups": "", "word": 1, "group": 0}, "the prompt has 1 words"),
        ({"prompt": "cat", "groups": "", "word": 0, "group": -1}, "cannot go to group -1"),
        ({"prompt": "cat", "groups": "", "subjects": [SUBJECT | {"place": ["up"]}]}, "Send"),
        ({"prompt": "cat", "groups": "", "subjects": [SUBJECT | {"parts": [["0"]]}]}, "Send"),
        ({"prompt": "cat", "groups": "", "subjects": [SUBJECT, SUBJECT]}, "each word once"),
        ({"prompt": "cat " * 6000, "groups": ""}, "Shorten it"),
    ],
)
def test_editor_route_says_what_is_wrong(server, body, says):
    response = server.post("conform/groups", body)
    assert response.status_code == 400
    assert says in response.text


@pytest.mark.parametrize("body", [b"{", b"\xff\xfe", b"[" * 100_000], ids=["cut short", "not text", "deep"])
def test_editor_route_refuses_what_is_not_json(server, body):
    assert requests.post(f"{server.url}/conform/groups", body, timeout=60).status_code == 400


@pytest.mark.parametrize("chunked", [False, True])
def test_editor_route_has_a_size_limit(server, chunked):
    body = b" " * 300_000
    response = requests.post(f"{server.url}/conform/groups", iter([body]) if chunked else body, timeout=60)
    assert response.status_code == 413


def test_editor_route_writes_subjects_and_follows_an_edit(server):
    subjects = [
        {"owner": [1], "parts": [[4, 5]], "place": ["left"], "count": 0},
        {"owner": [8], "parts": [], "place": [], "count": 3},
    ]
    was = "a cat with a red cap and a dog"
    question = {"prompt": was.replace("red", "blue"), "groups": "", "was": was, "subjects": subjects}
    answer = server.post("conform/groups", question).json()
    assert (answer["subjects"], answer["groups"]) == (subjects, "* cat: * cap @left\n* dog @3")
    assert answer["words"][4] == {"text": "blue", "before": " ", "group": 0, "part": 0}


def test_editor_route_reads_json_whatever_charset_is_named(server):
    headers = {"Content-Type": "application/json; charset=unheard-of"}
    body = '{"prompt": "café", "groups": ""}'.encode()
    assert requests.post(f"{server.url}/conform/groups", body, headers=headers, timeout=60).json()["words"]


def test_the_server_answers_others_while_the_editor_route_works(server):
    prompt = "a red cat, " * 1800
    question = {"prompt": f"{{a|b|c|d}} {prompt}", "groups": "cat#1\ncat#2", "was": prompt}
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=60)) as busy:
        busy.request("POST", "/conform/groups", json.dumps(question))
        for _ in range(2):  # by the second, the question has been read
            server.get("prompt")
        assert select([busy.sock], [], [], 0)[0] == []
        assert busy.getresponse().status == 200
