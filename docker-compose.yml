# `docker compose up`, then open http://localhost:3000. docs/monitoring.md has the variables.
name: hitstream

x-often: &often {interval: 10s, timeout: 10s, retries: 6, start_period: 1m}

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      <<: *often
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, kafka:9092]
    restart: unless-stopped

  # All parts of the run. It is named for the one that Prometheus scrapes.
  exporter:
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: >-
      up /data/hitstream.toml --listen 0.0.0.0:9108
      ${HITSTREAM_LOG:+--history "/logs/${HITSTREAM_LOG}"} ${HITSTREAM_RATE:+--rate ${HITSTREAM_RATE}}
      ${HITSTREAM_LOG_OPTIONS:-}
    environment:
      HITSTREAM_CONFIG: /data/hitstream.toml
      # These two count where the run file has none. A run holds one log, so the sample and your own get a run each.
      HITSTREAM_BROKER: kafka:9092
      HITSTREAM_RUN: ${HITSTREAM_RUN:-${HITSTREAM_LOG:+own-}${HITSTREAM_DIR:+own-}log}
    working_dir: /data
    volumes:
      - state:/state
      # The run file, and beside it the log, its tables and own models.
      - type: bind
        source: ${HITSTREAM_DIR:-./deploy/sample}
        target: /data
        read_only: true
        bind: {create_host_path: false}
      # A lone log keeps its name, which may tell its format.
      - type: bind
        source: ${HITSTREAM_LOG:-/dev/null}
        target: /logs/${HITSTREAM_LOG:-none}
        read_only: true
        bind: {create_host_path: false}
    depends_on:
      kafka: {condition: service_healthy}
    init: true
    stop_grace_period: 1m
    ports: ["127.0.0.1:9108:9108", "127.0.0.1:9180:8080"]  # the second is that of [serve]
    healthcheck:
      <<: *often
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9108/health')"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.14.0
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.2.3
    environment:
      # Anyone on this machine may look. There is no account, so there is no password to guess.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hitstream.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *often
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    restart: unless-stopped

volumes:
  kafka:
  state:
  prometheus:
  grafana:
