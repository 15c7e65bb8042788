import requests


def test_views_route_takes_a_short_job_id_only(server):
    assert server.get("conform/views/no-such-job").json() == []
    for name in ("x" * 65, "..%2Fpyproject.toml"):
        assert requests.get(f"{server.url}/conform/views/{name}", timeout=60).status_code in (403, 404)
