# Two hosts on one PostgreSQL, behind nginx. See "Containers" in docs/deployment.md.
services:
  host1: &host
    build: {context: ., dockerfile: Containerfile}
    command:
      - serve
      - ${MODEL_URL:?give the URL of the model, such as s3://models/shop.model}
      - --host=0.0.0.0
      - --port=8000
      - --events=postgresql://alsoliked@db:5432/alsoliked
    environment:
      ALSOLIKED_API_KEY: ${ALSOLIKED_API_KEY:?choose a long random key}
      ALSOLIKED_DB_PASSWORD: ${ALSOLIKED_DB_PASSWORD:?choose a long random password}
      FORWARDED_ALLOW_IPS: "*" # the hosts publish no port, so callers come through nginx
      # These are passed on where they are set.
      ALSOLIKED_PUBLIC_KEY:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_REGION:
      AWS_ENDPOINT_URL:
    depends_on:
      db: {condition: service_healthy}
    restart: unless-stopped
    stop_grace_period: 15s

  host2: *host

  db:
    image: postgres:17
    environment:
      POSTGRES_USER: alsoliked
      POSTGRES_DB: alsoliked
      POSTGRES_PASSWORD: ${ALSOLIKED_DB_PASSWORD:?choose a long random password}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=alsoliked]
      interval: 2s
      start_period: 1m
    volumes: ["events:/var/lib/postgresql/data"]
    restart: unless-stopped

  nginx:
    image: nginx:stable
    ports: ["127.0.0.1:8000:80"]
    configs:
      - {source: nginx, target: /etc/nginx/conf.d/default.conf}
    # nginx looks the hosts' addresses up once, so it starts again when they are replaced.
    depends_on:
      host1: {condition: service_healthy, restart: true}
      host2: {condition: service_healthy, restart: true}
    restart: unless-stopped

configs:
  nginx:
    content: |
      upstream alsoliked {
          server host1:8000 fail_timeout=2s;
          server host2:8000 fail_timeout=2s;
          keepalive 32;
      }
      server {
          listen 80;
          large_client_header_buffers 4 72k;

          # Paths hold users' ids, and nginx writes the path into both logs.
          access_log off;
          error_log /dev/null;

          location / {
              proxy_pass http://alsoliked;
              proxy_connect_timeout 2s;
              proxy_http_version 1.1;
              proxy_set_header Connection "";
              proxy_set_header Host $$http_host;
              proxy_set_header X-Forwarded-For $$remote_addr;
              client_max_body_size 4m;
          }
      }

volumes:
  events:
