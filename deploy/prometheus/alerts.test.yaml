# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one instance goes down, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="acsrisk", instance="a"}', values: 1x4 0x30}
      - {series: 'up{job="acsrisk", instance="b"}', values: 1x19 0x15}
    alert_rule_test:
      - {eval_time: 8m, alertname: AcsriskInstanceDown}
      - {eval_time: 15m, alertname: AcsriskDown}
      - eval_time: 15m
        alertname: AcsriskInstanceDown
        exp_alerts:
          - exp_labels: {severity: warning, job: acsrisk, instance: a}
            exp_annotations: {summary: a cannot be scraped.}
      - {eval_time: 30m, alertname: AcsriskInstanceDown}
      - eval_time: 30m
        alertname: AcsriskDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No instance can be scraped. The service is down, or the scrape key is wrong.

  - name: an instance that stays unready, beside one that recovered
    interval: 1m
    input_series:
      - {series: 'acsrisk_requests_total{instance="a", route="/health/ready", status="503"}', values: 0+12x10}
      - {series: 'acsrisk_requests_total{instance="b", route="/health/ready", status="503"}', values: 0 12x9}
    alert_rule_test:
      - eval_time: 10m
        alertname: AcsriskNotReady
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a lacks a required model, or has none."}

  - name: probes do not dilute errors, and shed requests are not errors
    interval: 1m
    input_series:
      - {series: 'acsrisk_requests_total{route="/health/live", status="200"}', values: 0+9000x40}
      - {series: 'acsrisk_requests_total{route="/api/x", status="200"}', values: 0+80x20 1675+75x19}
      - {series: 'acsrisk_requests_total{route="/api/x", status="500"}', values: 0x20 5+5x19}
      - {series: 'acsrisk_requests_total{route="/api/x", status="503"}', values: 0+20x40}
      - {series: 'acsrisk_requests_shed_total{route="/api/x"}', values: 0+20x40}
    alert_rule_test:
      - {eval_time: 5m, alertname: AcsriskShedding}
      - {eval_time: 19m, alertname: AcsriskErrors}
      - eval_time: 19m
        alertname: AcsriskShedding
        exp_alerts:
          - exp_labels: {severity: warning, route: /api/x}
            exp_annotations: {summary: 20% of /api/x is refused for overload.}
      - eval_time: 35m
        alertname: AcsriskErrors
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 5% of requests fail inside the service.}

  - name: slow batches are normal, slow single predictions are not
    interval: 1m
    input_series:
      - {series: 'acsrisk_request_duration_seconds_bucket{route="/m/predictions/batch", status="200", le="0.1"}', values: 0x40}
      - {series: 'acsrisk_request_duration_seconds_bucket{route="/m/predictions/batch", status="200", le="0.25"}', values: 0+50x40}
      - {series: 'acsrisk_request_duration_seconds_bucket{route="/m/predictions/batch", status="200", le="+Inf"}', values: 0+50x40}
      - {series: 'acsrisk_request_duration_seconds_bucket{route="/m/predictions", status="200", le="0.1"}', values: 0+100x20 2090+90x19}
      - {series: 'acsrisk_request_duration_seconds_bucket{route="/m/predictions", status="200", le="0.25"}', values: 0+100x40}
      - {series: 'acsrisk_request_duration_seconds_bucket{route="/m/predictions", status="200", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: AcsriskSlowPredictions}
      - eval_time: 39m
        alertname: AcsriskSlowPredictions
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The 99th percentile of single predictions is above 100 ms.}

  - name: a full GPU
    interval: 1m
    input_series:
      - {series: 'acsrisk_gpu_memory_bytes{instance="a", kind="used"}', values: 95x20}
      - {series: 'acsrisk_gpu_memory_bytes{instance="a", kind="total"}', values: 100x20}
      - {series: 'acsrisk_gpu_memory_bytes{instance="b", kind="used"}', values: 95x20}
      - {series: 'acsrisk_gpu_memory_bytes{instance="b", kind="total"}', values: 200x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: AcsriskGpuMemoryLow
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The GPU of a may have no room for a new version.}

  - name: a broken model alerts, a retired one does not
    interval: 1m
    input_series:
      - {series: 'acsrisk_model_default_version{instance="a", model="broken"}', values: -1x40}
      - {series: 'acsrisk_model_versions{instance="a", model="broken", state="INVALID"}', values: 1x40}
      - {series: 'acsrisk_model_default_version{instance="a", model="retired"}', values: -1x40}
      - {series: 'acsrisk_model_versions{instance="a", model="retired", state="INVALID"}', values: 0x40}
      - {series: 'acsrisk_model_default_version{instance="a", model="sound"}', values: 0x40}
      - {series: 'acsrisk_model_versions{instance="a", model="sound", state="DEFAULT"}', values: 1x40}
      - {series: 'acsrisk_model_load_failures_total{instance="a", model="sound"}', values: 0x9 1x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: AcsriskModelUnavailable
        exp_alerts:
          - exp_labels: {severity: critical, model: broken}
            exp_annotations: {summary: No version of broken can serve.}
      - eval_time: 20m
        alertname: AcsriskVersionInvalid
        exp_alerts:
          - exp_labels: {severity: warning, model: broken}
            exp_annotations: {summary: A version of broken is invalid. /api/v1/models says why.}
      - {eval_time: 9m, alertname: AcsriskLoadFailed}
      - eval_time: 11m
        alertname: AcsriskLoadFailed
        exp_alerts:
          - exp_labels: {severity: warning, model: sound}
            exp_annotations: {summary: A version of sound was refused or overwritten.}
      - {eval_time: 30m, alertname: AcsriskLoadFailed}

  - name: a lasting fault of the store alerts, a brief one does not
    interval: 1m
    input_series:
      - {series: 'acsrisk_store_fault{instance="a", model="m", kind="history"}', values: 1x10}
      - {series: 'acsrisk_store_fault{instance="a", kind="unreadable"}', values: 0x4 1 1 0x4}
      - {series: 'acsrisk_workers_standing_by{instance="a"}', values: 1x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: AcsriskStoreFault
        exp_alerts:
          - exp_labels: {severity: warning, model: m, kind: history}
            exp_annotations: {summary: The model store has a fault (history). Mend it before any restart.}
      - eval_time: 6m
        alertname: AcsriskWorkerStandingBy
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A worker of a cannot load what the others serve.}

  - name: an instance that lags briefly, and one that is stuck
    interval: 1m
    input_series:
      - {series: 'acsrisk_model_default_version{instance="a", model="lagging"}', values: 2x20}
      - {series: 'acsrisk_model_default_version{instance="b", model="lagging"}', values: 1x2 2x17}
      - {series: 'acsrisk_model_default_version{instance="a", model="stuck"}', values: 2x20}
      - {series: 'acsrisk_model_default_version{instance="b", model="stuck"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: AcsriskVersionsDiffer}
      - eval_time: 15m
        alertname: AcsriskVersionsDiffer
        exp_alerts:
          - exp_labels: {severity: warning, model: stuck}
            exp_annotations: {summary: Instances serve different versions of stuck.}

  - name: drift is not hidden by NaN, nor raised by an old block
    interval: 1m
    input_series:
      - {series: 'acsrisk_drift_block_age_seconds{instance="a", model="m"}', values: 60x70}
      - {series: 'acsrisk_drift_block_age_seconds{instance="b", model="m"}', values: 60x70}
      - {series: 'acsrisk_drift_block_age_seconds{instance="a", model="idle"}', values: 90000+60x70}
      - {series: 'acsrisk_feature_drift_psi{instance="a", model="m", feature="age"}', values: 0.6x70}
      - {series: 'acsrisk_feature_drift_psi{instance="b", model="m", feature="age"}', values: NaN+0x70}
      - {series: 'acsrisk_feature_drift_psi{instance="a", model="m", feature="sex"}', values: 0.05x70}
      - {series: 'acsrisk_feature_drift_psi{instance="a", model="idle", feature="age"}', values: 0.6x70}
      - {series: 'acsrisk_risk_drift_psi{instance="a", model="m", outcome="death"}', values: 0.6x70}
      - {series: 'acsrisk_risk_drift_psi{instance="a", model="m", outcome="stroke"}', values: 0.6x20 0.05x49}
      - {series: 'acsrisk_risk_drift_psi{instance="a", model="idle", outcome="death"}', values: 0.6x70}
    alert_rule_test:
      - {eval_time: 30m, alertname: AcsriskFeatureDrift}
      - eval_time: 65m
        alertname: AcsriskFeatureDrift
        exp_alerts:
          - exp_labels: {severity: info, model: m, feature: age}
            exp_annotations: {summary: age differs from what m was trained on.}
      - eval_time: 65m
        alertname: AcsriskRiskDrift
        exp_alerts:
          - exp_labels: {severity: warning, model: m, outcome: death}
            exp_annotations: {summary: Risks of death from m differ from training.}

  - name: a feature that stops arriving, beside one that never did
    interval: 1m
    input_series:
      - {series: 'acsrisk_drift_block_age_seconds{instance="a", model="m"}', values: 60x260}
      - {series: 'acsrisk_feature_imputed_ratio{instance="a", model="m", feature="lost"}', values: 0.1x179 0.9x80}
      - {series: 'acsrisk_feature_imputed_ratio{instance="a", model="m", feature="rare"}', values: 0.9x260}
    alert_rule_test:
      - {eval_time: 200m, alertname: AcsriskImputationRose}
      - eval_time: 250m
        alertname: AcsriskImputationRose
        exp_alerts:
          - exp_labels: {severity: warning, model: m, feature: lost}
            exp_annotations: {summary: Clients of m leave out lost more than before.}
