"""Speed and scale, beside hand-written Celery canvas. Run `python -m benchmarks` on an idle machine."""
