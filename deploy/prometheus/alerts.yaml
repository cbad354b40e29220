groups:
  - name: acsrisk-service
    rules:
      - alert: AcsriskDown
        expr: absent(up{job="acsrisk"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No instance can be scraped. The service is down, or the scrape key is wrong.

      - alert: AcsriskInstanceDown
        # When all are down, AcsriskDown says so once.
        expr: up{job="acsrisk"} == 0 and on (job) up{job="acsrisk"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: AcsriskNotReady
        expr: sum by (instance) (rate(acsrisk_requests_total{route="/health/ready", status="503"}[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lacks a required model, or has none."

      - alert: AcsriskErrors
        # Only 500: a 503 is overload or a missing model, and each has its own alert.
        expr: |
          sum(rate(acsrisk_requests_total{route=~"/api/.*", status="500"}[5m]))
            / sum(rate(acsrisk_requests_total{route=~"/api/.*"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail inside the service."

      - alert: AcsriskShedding
        expr: |
          sum by (route) (rate(acsrisk_requests_shed_total[5m]))
            / sum by (route) (rate(acsrisk_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.route }} is refused for overload."

      - alert: AcsriskSlowPredictions
        expr: |
          histogram_quantile(0.99, sum by (le) (rate(
            acsrisk_request_duration_seconds_bucket{route=~".*/predictions", status="200"}[5m]
          ))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The 99th percentile of single predictions is above 100 ms.

      - alert: AcsriskGpuMemoryLow
        expr: |
          acsrisk_gpu_memory_bytes{kind="used"}
            / ignoring (kind) acsrisk_gpu_memory_bytes{kind="total"} > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The GPU of {{ $labels.instance }} may have no room for a new version."

  - name: acsrisk-models
    rules:
      - alert: AcsriskModelUnavailable
        # A model taken out of the store also reads -1, but has no versions.
        expr: |
          count by (model) (
            acsrisk_model_default_version == -1
              and on (instance, model) acsrisk_model_versions > 0
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No version of {{ $labels.model }} can serve."

      - alert: AcsriskVersionInvalid
        # A state, so it also covers versions refused before the first scrape.
        expr: max by (model) (acsrisk_model_versions{state="INVALID"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A version of {{ $labels.model }} is invalid. /api/v1/models says why."

      - alert: AcsriskStoreFault
        # Requests are still answered, but a restart might not answer them the same way.
        expr: max by (model, kind) (acsrisk_store_fault) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The model store has a fault ({{ $labels.kind }}). Mend it before any restart."

      - alert: AcsriskWorkerStandingBy
        expr: max by (instance) (acsrisk_workers_standing_by) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.instance }} cannot load what the others serve."

      - alert: AcsriskLoadFailed
        expr: sum by (model) (increase(acsrisk_model_load_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A version of {{ $labels.model }} was refused or overwritten."

      - alert: AcsriskVersionsDiffer
        expr: |
          max by (model) (acsrisk_model_default_version)
            != min by (model) (acsrisk_model_default_version >= 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Instances serve different versions of {{ $labels.model }}."

  # A gauge keeps its last block for ever, so blocks older than a day are left out.
  # `>= 0` drops NaN, which would otherwise spoil the mean over instances.
  - name: acsrisk-drift
    rules:
      - alert: AcsriskFeatureDrift
        expr: |
          avg by (model, feature) (
            acsrisk_feature_drift_psi >= 0
              and on (instance, model) acsrisk_drift_block_age_seconds < 86400
          ) > 0.25
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.feature }} differs from what {{ $labels.model }} was trained on."

      - alert: AcsriskRiskDrift
        expr: |
          avg by (model, outcome) (
            acsrisk_risk_drift_psi >= 0
              and on (instance, model) acsrisk_drift_block_age_seconds < 86400
          ) > 0.25
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Risks of {{ $labels.outcome }} from {{ $labels.model }} differ from training."

      - alert: AcsriskImputationRose
        # Against its own past: some features are never sent, and that is no news.
        expr: |
          avg by (model, feature) (
            acsrisk_feature_imputed_ratio
              and on (instance, model) acsrisk_drift_block_age_seconds < 86400
          )
            - avg by (model, feature) (avg_over_time(acsrisk_feature_imputed_ratio[1d] offset 2h))
            > 0.3
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.model }} leave out {{ $labels.feature }} more than before."
