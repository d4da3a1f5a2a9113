# docker compose up --detach --wait                     serves on http://127.0.0.1:8000
# docker compose exec api cat /run/secrets/admin/key    shows the admin key
# docs/operations.md has the rest.
name: wavekin

x-lasting: &lasting
  restart: unless-stopped
  stop_grace_period: 30s
  logging: {driver: json-file, options: {max-size: 20m, max-file: "5"}}

x-api-image: &api-image
  context: .
  target: api
  args: &build-arguments
    EXTRAS: ${WAVEKIN_RAY_ADDRESS:+cluster}

x-worker-image: &worker-image
  context: .
  target: worker
  args: *build-arguments

x-wavekin: &wavekin
  build: *api-image
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  networks: [inner]
  environment: &settings
    WAVEKIN_DATABASE_URL: postgresql://wavekin@postgres:5432/wavekin
    PGPASSWORD_FILE: /run/secrets/postgres/password
    WAVEKIN_BLOB_URL: s3://wavekin/blobs
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_ALLOW_HTTP: "true"
    AWS_ACCESS_KEY_ID_FILE: /run/secrets/s3/key-id
    AWS_SECRET_ACCESS_KEY_FILE: /run/secrets/s3/key
    WAVEKIN_MEMORY_LIMIT: ${WAVEKIN_MEMORY_LIMIT:-}
    WAVEKIN_REQUEST_SECONDS: ${WAVEKIN_REQUEST_SECONDS:-}
    WAVEKIN_LOG_LEVEL: ${WAVEKIN_LOG_LEVEL:-}
    WAVEKIN_RAY_ADDRESS: ${WAVEKIN_RAY_ADDRESS:-}
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN_PATH: /run/secrets/ray/token
    RAY_USAGE_STATS_ENABLED: "0"
  volumes:
    - &cache cache:/var/lib/wavekin
    - &postgres-secret postgres-secret:/run/secrets/postgres:ro
    - &s3-secret s3-secret:/run/secrets/s3:ro
    - &ray-secret ray-secret:/run/secrets/ray:ro

x-server: &server
  <<: [*wavekin, *lasting]
  # A program can use a Ray cluster only from one of its nodes. If that node ends, so does the container, to start anew.
  entrypoint:
    - sh
    - -c
    - |
      if [ -n "$$WAVEKIN_RAY_ADDRESS" ]; then
        (ray start --address="$$WAVEKIN_RAY_ADDRESS" --num-cpus=0 --object-store-memory=500000000 --disable-usage-stats --block >&2; kill $$$$) &
      fi
      exec "$$@"
    - entrypoint
  shm_size: 1gb
  depends_on:
    migrate: {condition: service_completed_successfully}
    ray-head: {condition: service_healthy, required: false}

services:
  secrets:
    <<: *wavekin
    command: wavekin make-secrets /run/secrets
    environment: {}
    volumes:
      - *cache
      - admin-secret:/run/secrets/admin
      - postgres-secret:/run/secrets/postgres
      - s3-secret:/run/secrets/s3
      - ray-secret:/run/secrets/ray

  postgres:
    <<: *lasting
    image: postgres:17.10-bookworm
    environment:
      POSTGRES_USER: wavekin
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres/password
      POSTGRES_INITDB_ARGS: --data-checksums
    volumes: [postgres:/var/lib/postgresql/data, *postgres-secret]
    networks: [inner]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      # Over TCP, because the server that the image runs while it sets up a new database has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=wavekin]
      interval: 5s
      start_period: 5m

  # SeaweedFS answers a PUT without syncing it. With the attribute S on its folders and files, Linux syncs each write.
  s3-volume:
    <<: *wavekin
    user: root
    cap_add: [DAC_OVERRIDE, FOWNER]  # the files are SeaweedFS's
    command:
      - sh
      - -c
      - |
        cd /data && chattr -R +S . && probe=$$(mktemp -p .) && attributes=$$(lsattr "$$probe") && rm "$$probe"
        case "$${attributes%% *}" in *S*) exit 0 ;; esac
        echo "The file system of the volume s3 cannot sync each write, so a power cut could lose blobs." \
          "Put the volume on ext4 or XFS, or accept that with WAVEKIN_ALLOW_UNSYNCED=true." >&2
        [ "$$WAVEKIN_ALLOW_UNSYNCED" = true ]
    environment:
      WAVEKIN_ALLOW_UNSYNCED: ${WAVEKIN_ALLOW_UNSYNCED:-}
    volumes: [*cache, s3:/data]

  s3:
    <<: *lasting
    image: chrislusf/seaweedfs:4.18
    # The master, the volume server and the filer ask for no key, so they stay on the container's own loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -master.volumePreallocate=false -master.volumeSizeLimitMB=1024 -volume.max=10000 -volume.preStopSeconds=1
      -s3 -s3.ip.bind=0.0.0.0 -s3.config=/run/secrets/s3/identities.json -s3.iam=false -s3.port.iceberg=0
    environment:
      # The gateway's gRPC port asks for no key either, and no flag turns it off. TLS with no certificate lets nobody in.
      WEED_GRPC_CA: /dev/null
      WEED_GRPC_S3_CERT: /dev/null
      WEED_GRPC_S3_KEY: /dev/null
    volumes: [s3:/data, *s3-secret]
    networks: [inner]
    depends_on:
      secrets: {condition: service_completed_successfully}
      s3-volume: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      # With no start period, the first check waits this long too. The master takes no writes for its first 15 s.
      interval: 20s
      retries: 15

  migrate:
    <<: *wavekin
    command: wavekin migrate
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  api:
    <<: *server
    command: wavekin serve --host 0.0.0.0 --no-worker --processes ${WAVEKIN_PROCESSES:-1}
    environment:
      <<: *settings
      WAVEKIN_API_KEY_FILE: /run/secrets/admin/key
    volumes: [*cache, *postgres-secret, *s3-secret, *ray-secret, "admin-secret:/run/secrets/admin:ro"]
    networks: [inner, outer]
    ports: ["127.0.0.1:${WAVEKIN_PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 10m

  worker:
    <<: *server
    build: *worker-image
    command: wavekin worker
    healthcheck:
      test: [CMD, wavekin, check]
      interval: 60s
      start_period: 1m

  ray-head:
    <<: [*wavekin, *lasting]
    profiles: [cluster]
    command: ray start --head --port=6379 --num-cpus=0 --object-store-memory=500000000 --include-dashboard=false --disable-usage-stats --block
    shm_size: 1gb
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 6379))"]
      interval: 5s
      start_period: 2m

  ray-node:
    <<: [*wavekin, *lasting]
    profiles: [cluster]
    command: ray start --address=ray-head:6379 --object-store-memory=500000000 --disable-usage-stats --block
    shm_size: 1gb
    depends_on:
      ray-head: {condition: service_healthy}

networks:
  inner: {internal: true}
  outer: {}  # a port cannot be published from an internal network

volumes:
  postgres: {}
  s3: {}
  cache: {}  # copies of blobs, and compiled kernels
  admin-secret: {}
  postgres-secret: {}
  s3-secret: {}
  ray-secret: {}
