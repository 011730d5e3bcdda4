apiVersion: 1
providers:
  - {name: Credence, type: file, options: {path: /etc/grafana/dashboards}}
