"""A file in, a plan out. Each format is one package here, which provides the names of `dialect.Dialect`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, cast

from celery import Task
from msgspec.structs import replace

from orchestrator.actions import javascript
from orchestrator.dialects import canvas, files
from orchestrator.dialects.canvas import importing
from orchestrator.dialects.dialect import SCRIPT, Dialect, Document, as_stored
from orchestrator.dialects.refusals import refusal
from orchestrator.errors import InvalidDefinition, Problem, did_you_mean
from orchestrator.plan import Source, Workflow
from orchestrator.settings import past_limit, settings
from orchestrator.values import Json, NotJson, dumps, from_python

# Each package, and what a user who wrote none of them is told to look for.
_FORMATS = {
    "serverless": "Serverless Workflow or Zigflow (document and do)",
    "conductor": "Conductor (name and tasks, or a task definition with name and retryCount)",
    "twinit": "Twinit (_taskDefs)",
    "parallelfork": "ParallelFork (name and nodes)",
}


class LoadedWorkflow(NamedTuple):
    source: Source
    plan: Workflow
    file: str = ""

    @property
    def name(self) -> str:
        return self.plan.name


Loaded = LoadedWorkflow | Document


def _dialects() -> Iterator[Dialect]:
    return (cast(Dialect, import_module(f"{__name__}.{package}")) for package in _FORMATS)


def import_all() -> None:
    list(_dialects())


def _named(name: str) -> Dialect:
    if name in canvas.NAMES:
        return cast(Dialect, canvas)
    if dialect := next((dialect for dialect in _dialects() if name in dialect.NAMES), None):
        return dialect
    names = [known for dialect in _dialects() for known in dialect.NAMES]
    raise refusal(f"there is no dialect {name!r}{did_you_mean(name, names) or '; there are ' + ', '.join(names)}")


def rebuild(source: Source) -> Workflow:
    """The plan of a stored definition, with the node numbers that its runs know."""
    with as_stored():
        plan = build(source)
    if source.layout:
        plan.renumber(source.layout)
    return plan


def for_storing(source: Source, plan: Workflow) -> bytes:
    return replace(source, layout=plan.layout()).encode()


def build(source: Source) -> Workflow:
    try:
        return _named(source.dialect).build(source.dialect, source.document, source.entry)
    except RecursionError:
        raise refusal(past_limit("the nesting", "max_nesting")) from None


def _contents(value: object, dialect: str | None) -> list[Source | Document]:
    try:
        document = from_python(value, "the definition")
        if len(dumps(document)) > settings().max_definition_bytes:
            raise refusal(past_limit("the definition", "max_definition_bytes"))
    except NotJson as error:
        raise refusal(str(error)) from None
    name = dialect or next(filter(None, (one.recognise(document) for one in _dialects())), None)
    if name is None:
        raise refusal(f"this is in none of the formats that we run: {'; '.join(_FORMATS.values())}")
    found = _named(name).contents(name, document)
    return [Source(name, document, one) if isinstance(one, str) else one for one in found]


def is_canvas(definition: object) -> bool:
    """A signature, one that has been through JSON, or a task."""
    return isinstance(definition, Task) or (
        isinstance(definition, dict) and {"task", "args", "kwargs", "options"} <= definition.keys()
    )


def source_of(definition: Json, *, has_input: bool) -> tuple[Source, Json]:
    """The workflow that a definition starts, and the arguments that its run must bring."""
    if isinstance(definition, Source):
        return definition, None
    if is_canvas(definition):
        return canvas.for_one_run(definition, has_input=has_input)
    if isinstance(definition, list | tuple) and definition and is_canvas(definition[0]):
        raise refusal("a list of signatures is no canvas; put them in a group(...) or a chain(...)")
    if source := next((one for one in _contents(definition, None) if isinstance(one, Source)), None):
        return source, None
    raise refusal("this is not a workflow")


def load(given: Iterable[str | os.PathLike[str] | Mapping[str, Any]], dialect: str | None = None) -> list[Loaded]:
    """Read and validate files, folders, documents, and canvases given as `module:attribute`. Raises InvalidDefinition
    with the problems of them all."""
    loaded: list[Loaded] = []
    problems: list[Problem] = []
    for one in given:
        if one == "":  # which as a path would be the whole of the current folder
            raise refusal("the path is empty")
        items = _files_in(Path(one)) if isinstance(one, str | os.PathLike) else [one]
        if not items:
            problems.append(Problem("", f"the folder has no {', '.join(files.SUFFIXES)} file", str(one)))
        for item in items:
            with _collecting(problems, str(item) if isinstance(item, Path) else ""):
                loaded += _load_one(item, dialect)
    problems += _clashes(loaded)
    if problems:
        raise InvalidDefinition(problems)
    return loaded


def load_canvas(given: object, name: str, version: str = "1", place: str = "") -> LoadedWorkflow:
    """A canvas, to be started by name. Raises InvalidDefinition."""
    if not is_canvas(given):
        raise refusal(f"this is no canvas, but of type {type(given).__name__}; a canvas is made of task.s(...)")
    source = canvas.for_many_runs(given, name, version)
    if len(dumps(source.document)) > settings().max_definition_bytes:
        raise refusal(past_limit("the definition", "max_definition_bytes"))
    return LoadedWorkflow(source, build(source), place)


def module_of(given: str | os.PathLike[str]) -> str | None:
    """The module, if this is no file and has the form `module:attribute`."""
    return None if os.path.exists(given) else importing.module_of(os.fspath(given))  # noqa: PTH110 (as in _files_in)


def warnings_of(loaded: Iterable[Loaded]) -> list[Problem]:
    workflows = (one for one in loaded if isinstance(one, LoadedWorkflow))
    return [Problem(location, cause, one.file) for one in workflows for location, cause in one.plan.warnings]


@contextmanager
def _collecting(problems: list[Problem], file: str) -> Iterator[None]:
    try:
        yield
    except InvalidDefinition as error:
        problems += (problem._replace(file=file) for problem in error.problems)


def _files_in(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return [path]
    visible = (one for one in path.rglob("*") if not any(part.startswith(".") for part in one.relative_to(path).parts))
    return sorted(one for one in visible if one.suffix.lower() in files.SUFFIXES and one.is_file())


def _load_one(item: Path | Mapping[str, Any], dialect: str | None) -> list[Loaded]:
    if is_canvas(item):
        raise refusal('a canvas needs a name, as in register(canvas, name="payouts")')
    if isinstance(item, Path) and module_of(item):
        name = item.name.rpartition(":")[2].rpartition(".")[2]
        return [load_canvas(importing.imported(str(item)), name, place=str(item))]
    if isinstance(item, Path) and importing.is_python(item):
        raise refusal("name a canvas in it, as module:attribute")
    if isinstance(item, Path) and item.suffix.lower() in files.SCRIPT_SUFFIXES:
        text = files.read_text(item)
        if error := javascript.syntax_error(text):
            raise refusal(error)
        return [Document(SCRIPT, item.stem, text)]
    file, document = (str(item), files.read_document(item)) if isinstance(item, Path) else ("", item)
    return [
        LoadedWorkflow(one, build(one), file) if isinstance(one, Source) else one
        for one in _contents(document, dialect)
    ]


def _clashes(loaded: list[Loaded]) -> Iterator[Problem]:
    first: dict[tuple[str, str], LoadedWorkflow] = {}
    for one in loaded:
        if isinstance(one, LoadedWorkflow):
            other = first.setdefault((one.name, one.plan.version), one)
            if other.source != one.source:
                cause = f"version {one.plan.version} of {one.name!r} is also defined in {other.file or 'this call'}"
                yield Problem("", cause, one.file)
