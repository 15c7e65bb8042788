"""Finds the prompt, the samplers and the picture in any API workflow, and rewires them."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from harness.server import Prompt

from .records import BenchmarkError

Link = list[Any]  # a node's id, and the index of its output
OUTPUT = "benchmark:pictures"
TEXT_INPUTS = ("text", "prompt", "user_prompt", "text_g", "text_l", "clip_g", "clip_l", "t5xxl", "llama")
POSITIVE_INPUTS = ("positive", "conditioning", "cond1")


def is_link(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)


class Workflow:
    """A graph without CONFORM's guidance, cut down to what one picture needs."""

    def __init__(self, nodes: Prompt) -> None:
        self.nodes: Prompt = {
            key: {k: deepcopy(node[k]) for k in ("class_type", "inputs")} for key, node in nodes.items()
        }
        self.remove_guidance()
        # The last picture in the chain, and a saved one rather than a preview.
        outputs = [key for key in self.having("images") if self.samplers_among(self.ancestors(key))]
        if not outputs:
            raise BenchmarkError("The workflow saves no sampled picture. Connect a sampler to Save Image.")
        last = max(outputs, key=lambda key: ("Save" in self.nodes[key]["class_type"], len(self.ancestors(key))))
        self.add(OUTPUT, "PreviewImage", images=self.inputs(last)["images"])  # which leaves nothing in `output`
        self.prune()
        self.samplers = self.samplers_among(list(self.nodes))
        self.encoders = list(dict.fromkeys(key for s in self.samplers for key in self.encoders_of(self.positive(s))))
        texts = {str(self.inputs(key)[self.text_inputs(key)[0]]) for key in self.encoders}
        if len(texts) != 1:
            raise BenchmarkError(
                f"The workflow has {len(texts)} positive prompts. Give its samplers one, from a text encode node."
            )
        if not self.having("seed") + self.having("noise_seed"):
            raise BenchmarkError("No node of the workflow has a seed. Use KSampler, SamplerCustom or RandomNoise.")

    def inputs(self, key: str) -> dict[str, Any]:
        return self.nodes[key]["inputs"]

    def having(self, name: str) -> list[str]:
        return [key for key in self.nodes if name in self.inputs(key)]

    def add(self, key: str, class_type: str, **inputs: Any) -> Link:
        self.nodes[key] = {"class_type": class_type, "inputs": inputs}
        return [key, 0]

    def redirect(self, old: Link, new: Link) -> None:
        for key in self.nodes.keys() - {new[0]}:
            self.inputs(key).update({name: new for name, value in self.inputs(key).items() if value == old})

    def ancestors(self, key: str) -> list[str]:
        found = [key]
        for each in found:
            sources = dict.fromkeys(link[0] for link in self.inputs(each).values() if is_link(link))
            found += [source for source in sources if source not in found]
        return found

    def prune(self) -> None:
        self.nodes = {key: self.nodes[key] for key in sorted(self.ancestors(OUTPUT))}

    def remove_guidance(self) -> None:
        for key, node in self.nodes.items():
            inputs = node["inputs"]
            if node["class_type"] == "ConformGuidance":
                self.redirect([key, 0], inputs["model"])
            elif node["class_type"] == "ConformTokenGroups" and "conditioning" in inputs:
                self.redirect([key, 0], inputs["conditioning"])
            elif node["class_type"] == "ConformTokenGroups":
                self.add(key, "CLIPTextEncode", clip=inputs["clip"], text=inputs["text"])
            elif node["class_type"] == "ConformKSampler":
                self.add(key, "KSampler", **{k: v for k, v in inputs.items() if k not in ("mode", "strength")})

    def positive(self, key: str) -> Link:
        return next(filter(is_link, (self.inputs(key).get(name, []) for name in POSITIVE_INPUTS)), [])

    def samplers_among(self, keys: list[str]) -> list[str]:
        """Samplers and guiders: where a model meets a prompt, and is not passed on as InstantID's node does."""
        passed_on = [link[0] for key in self.having("model") if is_link(link := self.inputs(key)["model"])]
        found = [key for key in keys if "model" in self.inputs(key) and self.positive(key)]
        return [key for key in found if key not in passed_on and self.nodes[key]["class_type"] != "AttentionCapture"]

    def text_inputs(self, key: str) -> list[str]:
        return [name for name in TEXT_INPUTS if name in self.inputs(key) and "clip" in self.inputs(key)]

    def encoders_of(self, link: Link) -> Iterator[str]:
        """Follows conditioning upstream. Nodes that take both prompts, as ControlNet's do, give the positive first."""
        if self.text_inputs(link[0]):
            yield link[0]
            return
        for name, value in self.inputs(link[0]).items():
            if is_link(value) and name.startswith(("positive", "cond")):
                yield from self.encoders_of(value)

    def set_all(self, name: str, value: Any, keys: list[str] | None = None) -> None:
        for key in self.having(name) if keys is None else keys:
            self.inputs(key)[name] = value

    def change(self, settings: dict[str, Any]) -> None:
        """Sets inputs by name in every node that has them. `size` leaves alone nodes of another size, as an upscale."""
        for name, value in settings.items():
            if not (keys := self.having("width" if name == "size" else name)):
                raise BenchmarkError(f"No node of the workflow has a {name} to set. Change it in the workflow.")
            if name == "size":
                width = self.inputs(next((key for key in self.having("batch_size") if key in keys), keys[0]))["width"]
                for key in (key for key in keys if self.inputs(key)["width"] == width):
                    self.inputs(key).update(width=value, height=value)
            else:
                self.set_all(name, value)

    def drawing(self, text: str, seed: int, pictures: range | None) -> "Workflow":
        """A copy for one job. `pictures` are places in the seed's batch, each with the same noise in any part of it."""
        copy = deepcopy(self)
        for key in self.encoders:
            copy.inputs(key).update(dict.fromkeys(self.text_inputs(key), text))
        copy.set_all("seed", seed)
        copy.set_all("noise_seed", seed)
        latents = [key for key in self.having("batch_size") if "Latent" in self.nodes[key]["class_type"]]
        copy.set_all("batch_size", pictures.stop if pictures else 1, latents)
        if pictures and not latents:
            raise BenchmarkError("The workflow has no empty latent with a batch_size. Give --batch 1.")
        for key in latents if pictures else ():
            part = {"batch_index": pictures.start, "length": len(pictures)} if pictures else {}
            copy.redirect([key, 0], copy.add(f"{key}:part", "LatentFromBatch", samples=[key, 0], **part))
        return copy

    def describe(self) -> str:
        names = "width", "height", "steps", "cfg", "sampler_name", "scheduler"
        values = ((name, self.inputs(key)[name]) for name in names for key in self.having(name))
        return ", ".join(dict.fromkeys(f"{name} {value}" for name, value in values if not is_link(value)))
