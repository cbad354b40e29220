apiVersion: 1
providers:
  - name: acsrisk
    type: file
    options:
      path: /etc/grafana/dashboards
