"""Running a PolicyJob that has frames and policies in the place of some paths."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from policyjob._errors import UsageError, warn
from policyjob._frames import is_frame, to_native
from policyjob._native import NativeJob, NativePolicy, NativeResult
from policyjob._progress import Progress

Json = dict[str, Any]

API_VERSION = "policyjob.dev/v1"


class HoldsPolicy:
    """What a job takes in the place of a saved policy's path."""

    _native: NativePolicy


def job_of(spec: Json) -> Json:
    return {"apiVersion": API_VERSION, "kind": "PolicyJob", "metadata": {"name": "policy"}, "spec": spec}


def input_of(source: Any) -> Json:
    """A job's `input`, from one that is written out, or from a frame, a path or a list of them."""
    if isinstance(source, Mapping):
        if "paths" not in source:
            raise UsageError(
                "a dict is no frame; give one of pandas, Polars, PyArrow or DuckDB, or an input with paths"
            )
        return dict(source)
    sources = list(source) if isinstance(source, list | tuple) else [source]
    for each in sources:
        if not (isinstance(each, str | os.PathLike) or is_frame(each)):
            kind = type(each).__name__
            raise UsageError(f"a {kind} is no frame; give one of pandas, Polars, PyArrow or DuckDB, or a path")
    return {"paths": sources}


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(part) for key, part in value.items() if part is not None}
    return [without_nulls(part) for part in value] if isinstance(value, list) else value


@dataclass
class Attached:
    """The frames and policies of a job, each by the JSON pointer into its spec of the path that stands for it."""

    frames: dict[str, Any] = field(default_factory=dict)
    policies: dict[str, NativePolicy] = field(default_factory=dict)

    def plain(self, value: Any, keys: tuple[str, ...] = ()) -> Any:
        """The value as JSON holds it. It takes out each frame and policy, and leaves a file's name in its place."""
        pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys[1:])
        if isinstance(value, HoldsPolicy):
            self.policies[pointer] = value._native
            return "policy.json" if keys[-1] != "path" else f"{keys[-2]}.json"
        if keys[-2:-1] == ("paths",) and is_frame(value):
            self.frames[pointer] = value
            parts = [key for key in keys[1:-1] if key not in ("input", "paths")]
            return "-".join(parts + ([keys[-1]] if keys[-1] != "0" else [])) + ".parquet"
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        # NumPy's and pandas' scalars, arrays and indexes.
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, float) and not math.isfinite(value):
            raise UsageError(f"{'.'.join(keys)}: {value} is not a finite number")
        if isinstance(value, Mapping):
            return {self.plain(key): self.plain(part, (*keys, str(key))) for key, part in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(part, (*keys, str(place))) for place, part in enumerate(value)]
        return value

    @property
    def scored_frame(self) -> Any:
        return self.frames.get("/score/input/paths/0")


@dataclass
class Finished:
    native: NativeResult
    record: Json
    job: Json
    scored_frame: Any
    is_in_memory: bool


def finish(job: NativeJob, attached: Attached, is_in_memory: bool, threads: int | None, progress: bool) -> Finished:
    """Runs a job, and warns of what it found."""
    document = without_nulls(json.loads(job.document()))
    converted = {id(frame): frame for frame in attached.frames.values()}
    # A stream can be read only once, and may stand in two places.
    converted = {key: to_native(frame) for key, frame in converted.items()}
    for pointer, frame in attached.frames.items():
        job.use_frame(pointer, converted[id(frame)])
    for pointer, policy in attached.policies.items():
        job.use_policy(pointer, policy)
    if is_in_memory:
        job.use_memory_for_output()

    display = Progress(progress)
    try:
        native = job.run(threads, attached.scored_frame is not None, display.show)
    finally:
        display.clear()
    record = json.loads(native.record)
    warn((finding["code"], finding["message"]) for finding in record["findings"])
    warn((None, note) for note in native.notes)
    return Finished(native, record, document, attached.scored_frame, is_in_memory)


def run_document(
    document: Mapping[str, Any], threads: int | None, progress: bool, name: str | None = None, date: str | None = None
) -> Finished:
    """With no `output.path`, the result stays in memory."""
    attached = Attached()
    plain = without_nulls(attached.plain(document))
    spec = plain.get("spec")
    is_in_memory = False
    if plain.get("kind") == "PolicyJob" and isinstance(spec, dict) and isinstance(spec.setdefault("output", {}), dict):
        is_in_memory = "path" not in spec["output"]
        spec["output"].setdefault("path", "out")
        if (
            is_in_memory
            and "score" in spec
            and (attached.scored_frame is None or spec["output"].get("format") == "Csv")
        ):
            raise UsageError("output.path: these scores are files, and need a folder; set it, or score a frame")
    try:
        text = json.dumps(plain)
    except TypeError as error:
        raise UsageError(f"the job holds a value that a job file cannot: {error}") from error
    return finish(NativeJob.from_json(text, name, date), attached, is_in_memory, threads, progress)
