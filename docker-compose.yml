# COMPOSE_PROFILES in .env chooses the services for a GPU node or for any other. See docs/deploying.md.
name: credence

x-credence: &credence
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["credence:/var/lib/credence", "./questions:/questions:ro"]

x-model: &model
  CREDENCE_MODEL: ${CREDENCE_MODEL:-ibm-granite/granite-4.0-350m}
  CREDENCE_ADAPTER: adapters/${CREDENCE_MODEL:-ibm-granite/granite-4.0-350m}
  HF_TOKEN: ${HF_TOKEN:-}

x-vllm: &vllm
  CREDENCE_ENGINE_URL: http://vllm:8000/v1
  CREDENCE_ENGINE_API_KEY: ${VLLM_API_KEY:?set it in .env}
  CREDENCE_DATA_PARALLEL_SIZE: ${DATA_PARALLEL_SIZE:-1}

x-serving: &serving
  CREDENCE_API_KEY: ${CREDENCE_API_KEY:?set it in .env}
  CREDENCE_DRAIN_SECONDS: 110
  CREDENCE_WAIT_FOR_ADAPTER: 1

x-fit: &fit
  <<: *credence
  command: fit --if-missing --out adapters/${CREDENCE_MODEL:-ibm-granite/granite-4.0-350m} ${FIT_ARGS:-}
  healthcheck: {disable: true}
  restart: on-failure:5  # it resumes

x-gateway: &gateway
  <<: *credence
  command: serve
  ports: ["${CREDENCE_PORT:-8000}:8000"]
  restart: unless-stopped
  stop_grace_period: 2m

# The empty profile stands in for `gpu` where .env names none.
services:
  vllm-config:
    <<: *credence
    profiles: ["", gpu]
    command: vllm-config --out /var/lib/credence/vllm.yaml
    environment: *model
    healthcheck: {disable: true}

  vllm:
    profiles: ["", gpu]
    build: tap  # the official image and the plugin
    entrypoint: [vllm, serve]
    command: >-
      ${CREDENCE_MODEL:-ibm-granite/granite-4.0-350m} --host 0.0.0.0 --port 8000
      --config /credence/vllm.yaml --data-parallel-size ${DATA_PARALLEL_SIZE:-1} --enable-prompt-tokens-details
      --disable-uvicorn-access-log ${VLLM_ARGS:-}
    environment:
      VLLM_API_KEY: ${VLLM_API_KEY:?set it in .env}
      VLLM_NO_USAGE_STATS: 1
      HF_TOKEN: ${HF_TOKEN:-}
    volumes: ["vllm:/root/.cache", "credence:/credence:ro"]
    depends_on:
      vllm-config: {condition: service_completed_successfully}
    shm_size: 16gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health', timeout=5)"]
      interval: 10s
      start_period: 2h  # a large model's first download
    restart: unless-stopped

  fit:
    <<: *fit
    profiles: ["", gpu]
    command: >-
      fit --if-missing --out adapters/${CREDENCE_MODEL:-ibm-granite/granite-4.0-350m} --concurrency 128 ${FIT_ARGS:-}
    environment:
      <<: [*model, *vllm]
    depends_on:
      vllm: {condition: service_healthy}

  gateway:
    <<: *gateway
    profiles: ["", gpu]
    environment:
      <<: [*model, *vllm, *serving]
      CREDENCE_WORKERS: ${CREDENCE_WORKERS:-2}
      CREDENCE_WAIT_FOR_ENGINE: 1

  fit-cpu:
    <<: *fit
    profiles: [cpu]
    environment: *model

  gateway-cpu:
    <<: *gateway
    profiles: [cpu]
    environment:
      <<: [*model, *serving]
    networks:
      default: {aliases: [gateway]}

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/credence.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  credence:
  vllm:
  prometheus:
  grafana:
