"""The helper process that `sandbox` starts. It imports nothing of ours, so that it starts quickly.

A request is two lines of JSON: what to run, and its data. An answer is one line: a verb, a space and JSON.
"""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

_INTERPRETER_BYTES = 96 * 1024 * 1024
_STACK_BYTES = 1024 * 1024

# Integers too large for a double cross as BigInt, so that an id comes back as it went in.
_PRELUDE = r"""
const __parse = (text) => !/\d{16}/.test(text) ? JSON.parse(text) : JSON.parse(text, (key, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value);
const __plain = (value) =>
    value instanceof Map ? Object.fromEntries(value) :
    value instanceof RegExp ? String(value) :
    value instanceof Error ? { name: value.name, message: value.message, ...value } :
    value instanceof ArrayBuffer ? [...new Uint8Array(value)] :
    Array.isArray(value) || value instanceof String || !value[Symbol.iterator] ? value : [...value];
const __print = (result, mark) => JSON.stringify(result, function (key, value) {
    const isLost = typeof value === "number" ? !Number.isFinite(value) : value === null && this[key] instanceof Date;
    if (mark && isLost) throw new RangeError(`the result ${key ? `has at '${key}'` : "is"} ${this[key]}`);
    return typeof value === "bigint" ? JSON.rawJSON(String(value)) :
        typeof value === "string" ? value.toWellFormed() :
        typeof value === "object" && value ? __plain(value) :
        mark && value === undefined ? mark : value;
}) ?? "null";
const __describe = (error) => JSON.stringify(String(error).toWellFormed());
const __isFull = (error) => error === null || error instanceof InternalError && /memory/.test(error.message);
const __host = { answer: undefined, asked: [], waiting: [] };
const __ask = (question) => new Promise((resolve) => { __host.asked.push(question); __host.waiting.push(resolve); });
globalThis.console = Object.fromEntries(["log", "info", "warn", "error", "debug"].map((name) => [name, () => {}]));
"""

_EVALUATE = r"""
(async ({ javascript: programs, undefined: mark }) => {
    Object.assign(globalThis, __parse(__data));
    let value;
    for (const program of programs) value = (0, eval)(program);
    return "ok " + __print(await value, mark);
})(JSON.parse(__head)).then(
    (answer) => { __host.answer = answer; },
    (error) => { __host.answer = __isFull(error) ? "full 0" : "error " + __describe(error); },
);
undefined
"""


def _answer(line: str) -> None:
    sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()


def _request() -> tuple[Any, str]:
    head, data = sys.stdin.buffer.readline(), sys.stdin.buffer.readline()
    if not data:
        sys.exit()
    return json.loads(head), data.decode()


def _javascript(head: dict[str, Any], data: str, memory: int) -> str:
    import quickjs

    context = quickjs.Context()
    context.set_memory_limit(memory)
    context.set_max_stack_size(_STACK_BYTES)
    try:
        context.eval(_PRELUDE)
        context.set("__data", data)
        context.set("__head", json.dumps(head))
        context.eval(_EVALUATE)
        while True:
            while context.execute_pending_job():
                pass
            if answer := context.eval("[__host.answer].join('')"):  # the binding cannot return a rope
                return str(answer)
            if not context.eval("__host.asked.length"):
                return "error " + json.dumps("the script waits for a promise that nothing can settle")
            _answer("ask " + context.eval("__print(__host.asked.splice(0))"))
            context.set("__data", _request()[1])
            context.eval("__parse(__data).forEach((answer) => __host.waiting.shift()(answer))")
    except quickjs.JSException:
        return "full 0"  # a script's own errors are caught above, so only the heap can give out here


@lru_cache(maxsize=1024)
def _compiled(program: str) -> Any:
    import jq

    return jq.compile(program)


def _jq(program: str, data: str) -> str:
    try:
        return "ok [" + ",".join(_compiled(program).input_text(data)) + "]"
    except (ValueError, TypeError) as error:
        return "error " + json.dumps(str(error))


def main(library_path: str, seconds: float, memory: int) -> None:
    sys.path.extend(library_path.split(os.pathsep))
    os.environ.clear()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a draining worker needs us; we end when its pipe closes
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS refuses a limit on address space
        resource.setrlimit(resource.RLIMIT_AS, (memory + _INTERPRETER_BYTES,) * 2)
    while True:
        head, data = _request()
        signal.setitimer(signal.ITIMER_PROF, seconds)  # counts computing alone, and its signal ends the process
        _answer(_jq(head["jq"], data) if "jq" in head else _javascript(head, data, memory))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
