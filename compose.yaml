# docker compose up --detach                           one server, on port 8000
# docker compose --profile replicas up --detach proxy  replicas on PostgreSQL, on port 8080
# Both read their keys from a file named .env. See docs/deploying.md.

x-keys: &keys
  GATEWAY_API_KEY: ${GATEWAY_API_KEY:?Put a key for your bot in .env}
  GATEWAY_ADMIN_KEY: ${GATEWAY_ADMIN_KEY:?Put a key for yourself in .env}

x-server: &server
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s # above drain_seconds, so that running answers end
  volumes:
    - ./models.json:/config/models.json:ro
    - models:/models
    - data:/data

services:
  gateway:
    <<: *server
    environment: *keys
    ports: ["127.0.0.1:8000:8000"]

  replica:
    <<: *server
    profiles: [replicas]
    deploy:
      replicas: 2
    environment:
      <<: *keys
      GATEWAY_DATABASE_URL: postgresql://gateway@postgres/gateway
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:15
    profiles: [replicas]
    restart: unless-stopped
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-} # it refuses to start without one
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gateway]
      interval: 2s
      retries: 30

  proxy:
    image: haproxy:2.8
    profiles: [replicas]
    restart: unless-stopped
    environment:
      GATEWAY_REPLICAS: replica:8000
    volumes:
      - ./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [replica]

volumes:
  models:
  data:
  postgres:
