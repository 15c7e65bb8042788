"""A job's views: those that its samplers told, those of results from the cache, and why there are no others."""

from collections import deque
from typing import Any

from ....conform_core.report import DENOISE_ZERO, NO_GUIDANCE, NOT_CALLED, Outcome
from .jobs import Job
from .wiring import GROUPS, GUIDES

View = dict[str, Any]

MOST_JOBS = 10_000  # as many as ComfyUI's history holds
MOST_WITH_MAPS = 64

_by_job: dict[tuple[float, str], list[View]] = {}
_by_recipe: dict[str, list[View]] = {}
_with_maps: deque[View] = deque()


def keep(store: dict[Any, list[View]], key: Any, views: list[View]) -> None:
    store.pop(key, None)
    store[key] = views
    if len(store) > MOST_JOBS:
        del store[next(iter(store))]


def remember(job: Job, view: View) -> None:
    """A view replaces the running one before it. Tiles and crops that were left alone for one reason count as one."""

    def stays(old: View) -> bool:
        repeated = view["reason"] and all(old[field] == view[field] for field in ("node", "sampler", "reason"))
        return old["finished"] and not repeated

    views = [*filter(stays, _by_job.get(job.key, ())), view]
    keep(_by_job, job.key, views)
    if not view["finished"]:
        return
    if view["sampler"] in job.wiring.nodes:
        keep(_by_recipe, job.wiring.recipe(view["sampler"]), [v for v in views if v["sampler"] == view["sampler"]])
    if view["prompts"]:
        _with_maps.append(view)
        if len(_with_maps) > MOST_WITH_MAPS:
            _with_maps.popleft()["prompts"] = []


def bare_view(outcome: Outcome, node: str, sampler: str | None) -> View:
    finished = outcome.status != "waiting"
    return outcome.as_json() | {"finished": finished, "prompts": [], "node": node, "sampler": sampler}


def silence(job: Job, sampler: str | None) -> Outcome:
    """Why a sampler has told no outcome."""
    if job.state != "ended":
        return Outcome("waiting")
    if not job.succeeded:
        return Outcome("stopped")
    return Outcome("not_guided", reason=DENOISE_ZERO if sampler and job.wiring.denoise(sampler) == 0 else NOT_CALLED)


def guide_views(job: Job, guide: str, told: list[View]) -> list[View]:
    wiring = job.wiring
    views = [view for view in told if view["node"] == guide]
    cached_nodes = wiring.nodes if job.succeeded else job.cached_nodes
    for key in (guide, *wiring.receivers(guide)):
        if key in cached_nodes and not any(view["sampler"] == key for view in told):
            past = _by_recipe.get(wiring.recipe(key), ())
            views += [view | {"sampler": key, "cached": True} for view in past if view["node"] == guide]
    heard = [view["sampler"] for view in views]
    if wiring.is_replaced(guide):
        return [view for view in views if view["sampler"] != guide]
    if guide in heard:  # it is its own sampler, or is switched off and speaks for them all
        return views
    silent: list[str | None] = [key for key in wiring.samplers(guide) if key not in heard]
    return views + [bare_view(silence(job, key), guide, key) for key in silent or [None] * (not views)]


def views_of(job: Job) -> list[View]:
    wiring, told = job.wiring, _by_job.get(job.key, [])
    if job.state == "ended":
        told = [v if v["finished"] else bare_view(Outcome("stopped"), v["node"], v["sampler"]) for v in told]
    guides = wiring.of_type(*GUIDES)
    views = [
        view | {"replaces": wiring.replaced_by(guide)} for guide in guides for view in guide_views(job, guide, told)
    ]
    views += [view for view in told if view["node"] not in guides]  # from a node that another node made
    if not views:
        lone = [key for key in wiring.of_type(GROUPS) if any(map(wiring.is_sampler, wiring.receivers(key)))]
        views = [bare_view(Outcome("not_guided", reason=NO_GUIDANCE), key, None) for key in lone]
    return [{"cached": False, "replaces": []} | view | {"job": job.id, "workflow": job.workflow} for view in views]
