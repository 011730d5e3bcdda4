# Each share also needs some traffic, so that one request on a quiet night wakes nobody.
groups:
  - name: credence
    rules:
      - alert: CredenceDown
        expr: up{job="credence"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A gateway does not answer."}
      - alert: CredenceNoReplica
        expr: max(credence_replicas{state="ready"}) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No engine is fit for traffic."}
      - alert: CredenceReplicaDown
        expr: max(credence_replicas{state="down"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A replica does not answer."}
      - alert: CredenceReplicaRefused
        expr: max(credence_replicas{state="refused"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A replica has failed its canaries or another check. The log names it."}
      - alert: CredenceErrors
        expr: >-
          sum(rate(credence_errors_total{fault="server"}[5m])) / sum(rate(credence_requests_total[5m])) > 0.02
          and sum(increase(credence_requests_total[5m])) >= 50
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 2% of requests fail."}
      - alert: CredenceOverloaded
        expr: sum(increase(credence_requests_total{status="429"}[5m])) >= 10
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Requests are refused at the limit of work in flight."}
      - alert: CredenceReadsFail
        expr: >-
          sum(rate(credence_answers_total{outcome="read_failed"}[5m])) / sum(rate(credence_answers_total[5m])) > 0.02
          and sum(increase(credence_answers_total[5m])) >= 50
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 2% of answers get no score."}
      - alert: CredenceUncalibrated
        expr: >-
          sum by (model) (rate(credence_answers_total{outcome!="calibrated"}[15m]))
          / sum by (model) (rate(credence_answers_total[15m])) > 0.2
          and sum by (model) (increase(credence_answers_total[15m])) >= 50
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 20% of scores are not calibrated."}
      - alert: CredenceScoreDrift
        expr: max by (model) (credence_score_drift) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Traffic is unlike the adapter's data. Run `credence eval` on recent questions."}
      - alert: CredenceReadsMissTheCache
        expr: >-
          sum(rate(credence_read_tokens_total{cache="miss"}[15m])) / sum(rate(credence_read_tokens_total[15m])) > 0.5
          and sum(rate(credence_signals_total{signal="read"}[15m])) > 0
          and sum(increase(credence_answers_total[15m])) >= 50
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Reads compute their text again. Is a load balancer between gateway and vLLM?"}
      # The gap must be five points more than three standard errors could explain.
      - alert: CredenceMiscalibrated
        expr: >-
          max by (model) (
          abs(credence_graded_accuracy{kind="random"} - credence_graded_score{kind="random"})
          > 0.05 + 1.5 / sqrt(credence_graded{kind="random"}))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Graded answers do not bear their scores out. Run `credence fit --from` on the store."}
      - alert: CredenceStoreFails
        expr: >-
          sum(increase(credence_store_errors_total[5m])) >= 3
          or sum(increase(credence_stored_total{outcome="lost"}[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The feedback store cannot be written. Answers wait in memory, and then are lost."}
      - alert: CredenceAdapterRefused
        expr: max(credence_adapter_refused) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A changed adapter was refused, and would keep a gateway from starting again."}
