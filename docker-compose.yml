x-app: &app
  build: .
  init: true
  restart: unless-stopped
  environment:
    REDIS_URL: redis://redis:6379/0
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7
    command: ["redis-server", "--appendonly", "yes", "--save", "", "--maxmemory-policy", "noeviction"]
    restart: unless-stopped
    volumes:
      - redis-data:/data
    ports:
      - "127.0.0.1:${REDIS_PORT:-6379}:6379"
    healthcheck:
      # While Redis loads its data, ping gets an error that redis-cli exits 0 on.
      test: redis-cli ping | grep -q PONG
      interval: 2s
      timeout: 3s
      start_period: 5m

  worker:
    <<: *app
    # Running tasks get this long to finish. One that is cut off runs again on another worker.
    stop_grace_period: 1m
    healthcheck:
      test: celery -A orchestrator inspect ping --timeout 10 --destination "celery@$$(hostname)"
      interval: 30s
      timeout: 20s
      start_period: 30s

  dashboard:
    <<: *app
    # All of the container's addresses; the published port is what keeps it on the host's loopback.
    command: ["orchestrator", "dashboard", "--address=0.0.0.0", "--port=5555"]
    environment:
      REDIS_URL: redis://redis:6379/0
      # user:password, from your shell. Other containers reach those addresses too, so it does not start without one.
      FLOWER_BASIC_AUTH:
    ports:
      - "127.0.0.1:${DASHBOARD_PORT:-5555}:5555"
    healthcheck:
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:5555/healthcheck')"
      interval: 15s
      timeout: 5s
      start_period: 30s

  # Conductor's API, for teams that want it: docker compose --profile api up
  api:
    <<: *app
    profiles: [api]
    command: ["orchestrator", "serve", "--address=0.0.0.0", "--port=8080"]
    environment:
      REDIS_URL: redis://redis:6379/0
      # From your shell. As the dashboard, it does not start without them.
      ORCHESTRATOR_API_KEY:
      ORCHESTRATOR_API_SECRET:
    ports:
      - "127.0.0.1:${API_PORT:-8080}:8080"
    healthcheck:
      test: python -c "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/health')"
      interval: 15s
      timeout: 5s
      start_period: 30s

volumes:
  redis-data:
