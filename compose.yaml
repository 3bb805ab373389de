# A gateway on PostgreSQL, between a network for agents and one for tools. It needs a file .env
# beside it: see docs/deployment.md.
name: reachgate

services:
  gateway:
    build: .
    command: [serve, --host, 0.0.0.0, --workers, "${WORKERS:-2}"]
    environment:
      REACHGATE_DATABASE: postgresql://reachgate@postgres/reachgate
      PGPASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
      REACHGATE_CHAIN_KEY: ${REACHGATE_CHAIN_KEY:?put it in .env}
      REACHGATE_REDIS: ${REACHGATE_REDIS:-}
    env_file:
      # What the tools' config names as ${env:NAME}. `raw` keeps a $ in a value (Compose 2.30+).
      - {path: tools.env, required: false, format: raw}
    volumes:
      - ${PROJECT:-./examples/support}:/project:ro
    ports: ["127.0.0.1:8000:8000"]
    networks: [agents, tools, store]
    depends_on:
      postgres: {condition: service_healthy}
    init: true  # It reaps what tools leave behind.
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s  # Above the longest timeout of any operation.
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: reachgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    command: [postgres, -c, max_connections=200]
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [store]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, reachgate]
      interval: 5s
      retries: 12
    shm_size: 256mb
    restart: unless-stopped

  # Only with COMPOSE_PROFILES=redis and REACHGATE_REDIS=redis://redis in .env.
  redis:
    image: redis:7
    profiles: [redis]
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    networks: [store]
    restart: unless-stopped

networks:
  agents: {internal: true}  # No way out: an agent's container reaches only what is on it.
  tools: {}
  store: {internal: true}

volumes:
  postgres:
