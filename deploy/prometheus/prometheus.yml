global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hitstream
    static_configs:
      - targets: ["exporter:9108"]
  - job_name: hitstream-serve
    static_configs:
      - targets: ["exporter:8080"]
