# For `promtool test rules`. Each series is healthy for about an hour, and then not.
rule_files: [../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="credence"}', values: 1x60 0x60}
    alert_rule_test:
      - {alertname: CredenceDown, eval_time: 60m}
      - alertname: CredenceDown
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: page, job: credence}
            exp_annotations: {summary: "A gateway does not answer."}
  - interval: 1m
    input_series:
      - {series: 'credence_replicas{state="ready"}', values: 1x60 0x60}
    alert_rule_test:
      - {alertname: CredenceNoReplica, eval_time: 60m}
      - alertname: CredenceNoReplica
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No engine is fit for traffic."}
  - interval: 1m
    input_series:
      - {series: 'credence_replicas{state="down"}', values: 0x55 1x65}
    alert_rule_test:
      - {alertname: CredenceReplicaDown, eval_time: 60m}
      - alertname: CredenceReplicaDown
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A replica does not answer."}
  - interval: 1m
    input_series:
      - {series: 'credence_replicas{state="refused"}', values: 0x60 1x60}
    alert_rule_test:
      - {alertname: CredenceReplicaRefused, eval_time: 60m}
      - alertname: CredenceReplicaRefused
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A replica has failed its canaries or another check. The log names it."}
  - interval: 1m
    input_series:
      - {series: 'credence_errors_total{fault="server"}', values: 0+1x60 60+5x60}
      - {series: 'credence_requests_total{status="200"}', values: 0+100x121}
      - {series: 'credence_signals_total{model="m", signal="read"}', values: 0+10x121}
    alert_rule_test:
      - {alertname: CredenceErrors, eval_time: 60m}
      - alertname: CredenceErrors
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 2% of requests fail."}
  - interval: 1m
    input_series:
      - {series: 'credence_requests_total{status="429"}', values: 0+1x60 60+5x60}
      - {series: 'credence_requests_total{status="200"}', values: 0+100x121}
      - {series: 'credence_signals_total{model="m", signal="read"}', values: 0+10x121}
    alert_rule_test:
      - {alertname: CredenceOverloaded, eval_time: 60m}
      - alertname: CredenceOverloaded
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Requests are refused at the limit of work in flight."}
  - interval: 1m
    input_series:
      - {series: 'credence_answers_total{model="m", outcome="read_failed"}', values: 0+1x60 60+5x60}
      - {series: 'credence_answers_total{model="m", outcome="calibrated"}', values: 0+100x121}
      - {series: 'credence_signals_total{model="m", signal="read"}', values: 0+10x121}
    alert_rule_test:
      - {alertname: CredenceReadsFail, eval_time: 60m}
      - alertname: CredenceReadsFail
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 2% of answers get no score."}
  - interval: 1m
    input_series:
      - {series: 'credence_answers_total{model="m", outcome="out_of_scope"}', values: 0+10x60 600+50x60}
      - {series: 'credence_answers_total{model="m", outcome="calibrated"}', values: 0+100x121}
      - {series: 'credence_signals_total{model="m", signal="read"}', values: 0+10x121}
    alert_rule_test:
      - {alertname: CredenceUncalibrated, eval_time: 60m}
      - alertname: CredenceUncalibrated
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations: {summary: "Over 20% of scores are not calibrated."}
  - interval: 1m
    input_series:
      - {series: 'credence_score_drift{model="m"}', values: 0.1x60 0.4x60}
    alert_rule_test:
      - {alertname: CredenceScoreDrift, eval_time: 60m}
      - alertname: CredenceScoreDrift
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations: {summary: "Traffic is unlike the adapter's data. Run `credence eval` on recent questions."}
  - interval: 1m
    input_series:
      - {series: 'credence_read_tokens_total{cache="miss"}', values: 0+20x60 1200+500x60}
      - {series: 'credence_read_tokens_total{cache="hit"}', values: 0+100x121}
      - {series: 'credence_signals_total{model="m", signal="read"}', values: 0+10x121}
      - {series: 'credence_answers_total{model="m", outcome="calibrated"}', values: 0+10x121}
    alert_rule_test:
      - {alertname: CredenceReadsMissTheCache, eval_time: 60m}
      - alertname: CredenceReadsMissTheCache
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Reads compute their text again. Is a load balancer between gateway and vLLM?"}
  # Every one of a few requests fails.
  - interval: 1m
    input_series:
      - {series: 'credence_errors_total{fault="server"}', values: 0+1x60}
      - {series: 'credence_requests_total{status="502"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: CredenceErrors, eval_time: 60m}
  # A gap of 0.2 on 50 grades can be chance, and volunteered grades prove nothing.
  - interval: 1m
    input_series:
      - {series: 'credence_graded{model="m", kind="random"}', values: 50x30 400x30}
      - {series: 'credence_graded_accuracy{model="m", kind="random"}', values: 0.5x61}
      - {series: 'credence_graded_score{model="m", kind="random"}', values: 0.7x61}
      - {series: 'credence_graded{model="m", kind="volunteered"}', values: 1000x61}
      - {series: 'credence_graded_accuracy{model="m", kind="volunteered"}', values: 0.1x61}
      - {series: 'credence_graded_score{model="m", kind="volunteered"}', values: 0.7x61}
    alert_rule_test:
      - {alertname: CredenceMiscalibrated, eval_time: 29m}
      - alertname: CredenceMiscalibrated
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations: {summary: "Graded answers do not bear their scores out. Run `credence fit --from` on the store."}
  - interval: 1m
    input_series:
      - {series: credence_store_errors_total, values: 0x10 1x20 1+60x30}
      - {series: credence_adapter_refused, values: 0x30 1x31}
    alert_rule_test:
      - {alertname: CredenceStoreFails, eval_time: 29m}
      - {alertname: CredenceAdapterRefused, eval_time: 29m}
      - alertname: CredenceStoreFails
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The feedback store cannot be written. Answers wait in memory, and then are lost."}
      - alertname: CredenceAdapterRefused
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A changed adapter was refused, and would keep a gateway from starting again."}
