FROM python:3.13-slim
ENV PYTHONUNBUFFERED=1

COPY pyproject.toml requirements.lock README.md LICENSE /src/
COPY orchestrator /src/orchestrator
# As a constraint, the lock file pins the versions without bringing in the development tools.
RUN pip install --no-cache-dir --constraint /src/requirements.lock /src

RUN useradd --create-home --uid 10001 app
WORKDIR /app
COPY workers workers
COPY examples examples
USER 10001

CMD ["celery", "-A", "orchestrator", "worker", "--include", "workers", "--loglevel", "INFO"]
