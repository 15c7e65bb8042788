import pytest
import requests

from harness.workflows import EXAMPLES, inputs_of, load_prompt, node_id


def test_views_route_takes_a_short_job_id_only(server):
    assert server.get("conform/views/no-such-job").json() == []
    for name in ("x" * 65, "..%2Fpyproject.toml"):
        assert requests.get(f"{server.url}/conform/views/{name}", timeout=60).status_code in (403, 404)


def test_a_pair_shows_the_saved_picture_and_differs_only_in_strength(server):
    prompt = load_prompt(EXAMPLES / "plain_beside_guided.json", server)
    guide = node_id(prompt, "ConformKSampler")
    pair = server.post("conform/pair", {"prompt": prompt, "node": guide}).json()
    decoder, _ = pair["guided"][pair["output"]]["inputs"]["images"]
    assert prompt[decoder]["inputs"]["samples"] == [guide, 0]
    inputs_of(pair["guided"], "ConformKSampler")["strength"] = 0
    assert pair["plain"] == pair["guided"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ([], "Send"),
        ({"prompt": {"1": None}, "node": "1"}, "Send"),
        ({"prompt": {"1": {"class_type": "SaveImage", "inputs": {"images": ["1", 7]}}}, "node": "1"}, "No picture"),
        ({"prompt": {"1": {"class_type": "Unknown", "inputs": {}}}, "node": "2"}, "No picture"),
    ],
)
def test_a_pair_that_cannot_be_made_says_why(server, body, said):
    answer = server.post("conform/pair", body)
    assert (answer.status_code, answer.text.startswith(said)) == (400, True)
