"""Lua and Python agree on every name that they share."""

import re
from importlib.resources import files
from typing import get_args

import pytest
import redis

import orchestrator
from orchestrator.store import requests, scripts
from orchestrator.store.format import fields, states
from orchestrator.store.format.ids import MAIN_LANE
from tests.support.conductor import work, workflow

LUA = files("orchestrator.store") / "lua"
CODE = {
    path.name: re.sub("--.*", "", path.read_text())
    for folder in (LUA, LUA / "lib")
    for path in folder.iterdir()
    if path.name.endswith(".lua") and path.name != "migration.lua"
}
MOVES = get_args(requests.Move)
# By the names of the Lua variables that hold one.
TYPES = {
    "lane|main|parent|winner": [states.Lane],
    "fork|awaited": [states.StoredFork],
    "limiter": [states.Limiter],
    "alert": [states.Alert],
    "move": MOVES,
    "new": [requests.NewRun],
    "ending": [requests.RunEnding],
    "send": [requests.Send],
    "reply": [requests.Reply],
}


def declared(*kinds):
    return {name for kind in kinds for name in (*kind.__struct_encode_fields__, kind.__struct_config__.tag_field)}


def used(variables, code):
    return set(re.findall(rf"(?<![\w'])(?:{variables})\.(\w+)", code))


@pytest.mark.parametrize("variables", TYPES)
def test_lua_uses_only_fields_that_python_declares(variables):
    found = used(variables, "\n".join(CODE.values()))
    assert found and found <= declared(*TYPES[variables])


def test_a_commit_has_exactly_the_fields_that_its_script_reads():
    assert used("request", CODE["commit.lua"]) == declared(requests.Commit) - {None}


@pytest.mark.parametrize("variables", TYPES)
def test_python_declares_no_field_that_lua_lacks(variables):
    assert declared(*TYPES[variables]) - {None} <= set(re.findall(r"\w+", "\n".join(CODE.values())))


@pytest.mark.parametrize(("file", "literal"), [("lanes.lua", states.LaneState), ("forks.lua", states.ForkState)])
def test_the_tables_of_moves_have_pythons_states(file, literal):
    table = dict(re.findall(r"(\w+) = '(.*)'", re.search(r"MOVES = \{(.*?)\}", CODE[file], re.S)[1]))
    assert set(table) - {"new"} == set(" ".join(table.values()).split()) == set(get_args(literal))


def test_lua_names_the_fields_of_a_run_as_python_does():
    known = {field.prefix for field in vars(fields).values() if isinstance(field, fields.Field)}
    assert set(re.findall(r"'(\w:)'", "\n".join(CODE.values()))) - known == {"q:"}


def test_inspecting_a_lane_writes_nothing_even_under_a_cancellation(bare_fleet):
    run, store = bare_fleet.start(workflow(work("pay"))), bare_fleet.app.orchestrator.store
    key = f"orchestrator:run:{run.id}"
    bare_fleet.client.hset(key, mapping={"l:0.1.0": bare_fleet.client.hget(key, "l:0"), "cuts": "0.1 "})
    changes = bare_fleet.client.info("persistence")["rdb_changes_since_last_save"]
    assert [store.inspect(run.id, lane).state for lane in (MAIN_LANE, "0.1.0")] == ["ready", "cancelled"]
    assert bare_fleet.client.info("persistence")["rdb_changes_since_last_save"] == changes


def test_an_error_in_a_script_names_its_file_and_line(bare_fleet):
    run = bare_fleet.use().start(workflow(work("pay")))
    bare_fleet.client.hset(f"orchestrator:run:{run.id}", "l:0", "{")
    with pytest.raises(redis.ResponseError, match=r"lib/context\.lua:(\d+)") as raised:
        orchestrator.get_run(run.id)
    line = int(re.search(r"context\.lua:(\d+)", str(raised.value))[1])
    assert "cjson.decode(record)" in scripts.source("lib/context").splitlines()[line - 1]
