"""A poller to kill: `python -m tests.support.poller_process URL TASK`. It doubles numbers, through any outage.

The item that says `is_last` is handed back until the file `released-last` is there, so a fork cannot end before then.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

import requests


def result_of(task):
    given, result = task["inputData"], {"taskId": task["taskId"]}
    if given.get("is_last") and not Path("released-last").exists():
        return result | {"status": "IN_PROGRESS", "callbackAfterSeconds": 0.2}
    return result | {"status": "COMPLETED", "outputData": {"n": 2 * given["n"]}}


def main(url, name):
    session = requests.Session()
    session.trust_env = False

    def call(method, path, body=None):
        while True:
            with suppress(requests.RequestException):
                answer = session.request(method, url + path, json=body, timeout=30)
                if answer.status_code != 503:
                    assert answer.ok, answer.text
                    return answer
            time.sleep(0.05)

    while True:
        for task in call("GET", f"/tasks/poll/batch/{name}?count=10&timeout=1000").json():
            call("POST", "/tasks", result_of(task))


if __name__ == "__main__":
    main(*sys.argv[1:])
