global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: acsrisk
    authorization:
      credentials_file: /run/secrets/scrape_key
    static_configs:
      - targets: ["acsrisk:8000"]
