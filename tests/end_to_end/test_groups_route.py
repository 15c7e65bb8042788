import pytest
import requests


@pytest.mark.parametrize("route", ["conform/groups", "api/conform/groups"])
def test_editor_route_finds_and_moves(server, route):
    text = {"prompt": "a red cat 🐱 and a blue dog", "groups": ""}
    found = server.post(route, text).json()
    assert [word["text"] for word in found["words"] if word["group"] == 1] == ["blue", "dog"]
    assert server.post(route, text | {"word": 3, "group": 2}).json()["groups"] == "red cat\nblue dog\n🐱"


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ([], "Send"),
        ({"prompt": 1, "groups": ""}, "Send"),
        ({"prompt": "cat", "groups": "", "word": "0", "group": 0}, "Send"),
        ({"prompt": "cat", "groups": "", "word": 1, "group": 0}, "the prompt has 1 words"),
        ({"prompt": "cat", "groups": "", "word": 0, "group": -1}, "cannot go to group -1"),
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
