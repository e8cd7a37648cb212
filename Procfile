redis: mkdir -p .data && exec "$(command -v redis-server || command -v valkey-server)" --bind 127.0.0.1 --port "${REDIS_PORT:-6379}" --dir .data --appendonly yes --save "" --maxmemory-policy noeviction
worker: REDIS_URL="redis://127.0.0.1:${REDIS_PORT:-6379}/0" exec celery -A orchestrator worker --include workers --loglevel INFO
dashboard: REDIS_URL="redis://127.0.0.1:${REDIS_PORT:-6379}/0" exec orchestrator dashboard --address=127.0.0.1 --port="${DASHBOARD_PORT:-5555}"
