"""Map and reduce: count the words of each page side by side, then add up the counts.

From this folder:

    orchestrator run word_count:commonest --input '["to be or not to be", "to do is to be"]'
"""

from collections import Counter

from celery import shared_task

from orchestrator.canvas import each


@shared_task
def count_words(page: str) -> dict[str, int]:
    return Counter(page.lower().split())


@shared_task
def add_up(counts: list[dict[str, int]], top: int) -> dict[str, int]:
    total = Counter()
    for count in counts:
        total.update(count)
    return dict(total.most_common(top))


commonest = each(count_words.s(), max_parallelism=8) | add_up.s(top=2)
