# The service with Prometheus and Grafana, on one machine. Run make-secrets first.
name: acsrisk

x-restricted: &restricted
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:size=256m,mode=1777"]
  logging:
    driver: local # Rotates, which the default driver does not.

services:
  acsrisk:
    <<: *restricted
    build:
      context: ..
      target: cpu
    image: acsrisk:cpu
    pull_policy: build
    environment:
      ACSRISK_MODELS: /models
      ACSRISK_API_KEY_FILE: /run/secrets/api_keys
      ACSRISK_DRAIN_SECONDS: "30"
    stop_grace_period: 35s # Longer than the drain.
    ports: ["127.0.0.1:8000:8000"]
    secrets: [api_keys]
    volumes:
      - type: bind
        source: ${MODEL_STORE:-../demo/models}
        target: /models
        read_only: true

  prometheus:
    <<: *restricted
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
    ports: ["127.0.0.1:9090:9090"]
    secrets: [scrape_key]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *restricted
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana_password
      GF_USERS_ALLOW_SIGN_UP: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/acsrisk.json
      # Each of these would otherwise call out to the internet.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana_password]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  api_keys:
    file: secrets/api_keys
  scrape_key:
    file: secrets/scrape_key
  grafana_password:
    file: secrets/grafana_password

volumes:
  prometheus:
  grafana:
