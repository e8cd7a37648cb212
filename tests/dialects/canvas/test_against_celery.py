"""Random canvases give the same on the engine as on Celery itself, with the same workers."""

import random
from itertools import count

import pytest
from celery import chain, chord, group

from tests.support.canvas import result_of, same, tag


class Author:
    """Writes what stock Celery runs soundly: no group straight inside another, and none last in a member."""

    def __init__(self, seed, app):
        self.dice, self.marks, self.app = random.Random(seed), count(), app

    def task(self):
        name, mark = self.dice.choice(["tag", "tag", "same"]), next(self.marks)
        if name == "same":
            return self.app.signature(same.name)
        keywords = self.dice.choice([{}, {"k": mark}])
        return self.app.signature(tag.name, (mark,), keywords, immutable=self.dice.random() < 0.2)

    def some(self, depth, least=2):
        return [self.canvas(depth - 1) for _ in range(self.dice.randint(least, 3))]

    def canvas(self, depth):
        match self.dice.choice(["task", "chain", "pipes", "chord", "group", "replaced"]) if depth else "task":
            case "chain":
                return chain(*self.some(depth))
            case "pipes":
                return self.task() | self.canvas(depth - 1) | self.task()
            case "chord":
                return self.task() | chord(self.some(depth, least=1), self.task())
            case "group":
                return self.task() | group(self.some(depth)) | self.task()
            case "replaced":
                return self.app.signature("become", (self.app.signature(tag.name, (next(self.marks),)) | self.task(),))
        return self.task()

    def whole(self):
        canvas = self.task() | self.canvas(2)
        return canvas | group(self.task(), self.task()) if self.dice.random() < 0.3 else canvas


@pytest.mark.parametrize("seed", range(4))
def test_random_canvases_give_what_celery_gives(fleet, seed):
    ours, theirs = Author(seed, fleet.app), Author(seed, fleet.app)
    for _ in range(10):
        canvas = ours.whole()
        assert result_of(canvas, "in") == theirs.whole().delay("in").get(timeout=60), canvas
