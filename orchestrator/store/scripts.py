"""Puts each Lua script together from its file and the modules that it requires."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

_REQUIRED = re.compile(r"require\('(\w+)'\)")
_REQUIRING = re.compile(r"^local .* = require\(.*", re.MULTILINE)
_MODULE = "{name} = setmetatable({{ function() {name} = (function() {code}end)() return {name} end }}, STAND_IN)\n"


class Script(NamedTuple):
    sha: bytes
    text: str
    files: list[tuple[int, str]]  # the line at which each begins

    def locate(self, error: str) -> str:
        """An error of Redis's, with the lines of the whole script changed to those of our files."""

        def in_file(found: re.Match[str]) -> str:
            first, name = max(one for one in self.files if one[0] <= int(found[1]))
            return f"{name}.lua:{int(found[1]) - first + 1}"

        return re.sub(r"@?user_script:(\d+)", in_file, error)


def source(name: str) -> str:
    return (files("orchestrator.store") / "lua" / f"{name}.lua").read_text()


@cache
def script(name: str) -> Script:
    modules = _REQUIRED.findall(source(name))
    for module in modules:  # which grows as it is read
        modules += [one for one in _REQUIRED.findall(source(f"lib/{module}")) if one not in modules]
    parts = {"lib/prelude": f"{source('lib/prelude')}local {', '.join(map(str.title, modules))}\n"} if modules else {}
    parts |= {f"lib/{one}": _MODULE.format(name=one.title(), code=source(f"lib/{one}")) for one in modules}
    text, beginnings = "", []
    for file, part in (parts | {name: source(name)}).items():
        beginnings.append((text.count("\n") + 1, file))
        text += _REQUIRING.sub("", part)
    return Script(sha1(text.encode(), usedforsecurity=False).hexdigest().encode(), text, beginnings)
