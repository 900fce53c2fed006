groups:
  - name: hitstream
    rules:
      - alert: HitstreamModelStalled
        expr: max by (run, model) (hitstream_stalled) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} gives no results in run {{ $labels.run }}, though events wait."

      - alert: HitstreamNothingScored
        expr: max by (run, model) (hitstream_nothing_scored) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Events arrive in run {{ $labels.run }}, and {{ $labels.model }} scores none. /summary says why."

      - alert: HitstreamNothingLearned
        expr: max by (run, model) (hitstream_nothing_learned) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Events arrive in run {{ $labels.run }}, and {{ $labels.model }} learns none. /summary says why."

      - alert: HitstreamRelayDown
        expr: max by (run) (hitstream_relay_down + hitstream_relay_waiting) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The relay of run {{ $labels.run }} is down, or waits for a service. /summary says which."

      - alert: HitstreamRelayUnreadable
        expr: max by (run) (hitstream_relay_unreadable) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The relay of run {{ $labels.run }} cannot read most records. /summary says why."

      - alert: HitstreamRelayLagGrowing
        expr: max by (run) (hitstream_relay_lag_records > 1000 and deriv(hitstream_relay_lag_records[5m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The relay of run {{ $labels.run }} falls ever further behind its source."

      - alert: HitstreamLagGrowing
        expr: max by (run, model) (hitstream_lag_events > 1000 and deriv(hitstream_lag_events[5m]) > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} falls ever further behind in run {{ $labels.run }}."

      # A window that should hold 100 hits does not lose half of them by chance.
      - alert: HitstreamHitRateCollapsed
        expr: |
          min by (run, model) (
            hitstream_hit_rate / hitstream_overall_hit_rate < 0.5
            and hitstream_overall_hit_rate * ignoring (cutoff) group_left hitstream_window_events >= 100
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.model }} is down to {{ $value | humanizePercentage }} of its overall hit rate
            in run {{ $labels.run }}.

      # News, not a fault: it ends by itself after an hour.
      - alert: HitstreamChallengerWon
        expr: |
          max by (run, model, rival) (hitstream_challenger_won) == 1
          unless max by (run, model, rival) (max_over_time(hitstream_challenger_won[1h] offset 1h)) == 1
        labels: {severity: info}
        annotations:
          summary: "The verdict in run {{ $labels.run }} is for {{ $labels.model }}, against {{ $labels.rival }}."

      - alert: HitstreamShardMissing
        expr: max by (run, model) (hitstream_missing_shards) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} lacks {{ $value }} of its shards in run {{ $labels.run }}."

      - alert: HitstreamRecordsRejected
        expr: sum by (run, reason) (increase(hitstream_rejected_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records of run {{ $labels.run }} are left out ({{ $labels.reason }}). /summary says more."

      - alert: HitstreamExporterDown
        expr: min by (instance) (up{job="hitstream"} == 0 or hitstream_exporter_healthy == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The exporter at {{ $labels.instance }} is down or in trouble. /health says more."

      # A stack without a server has a target that was never up.
      - alert: HitstreamServerDown
        expr: |
          min by (instance) (
            (up{job="hitstream-serve"} == 0 and max_over_time(up{job="hitstream-serve"}[1d]) == 1)
            or (hitstream_serve_ready == 0 and max_over_time(hitstream_serve_ready[1d]) == 1)
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The server at {{ $labels.instance }} is down, or a model of it is. /health says more."

      - alert: HitstreamServerStale
        expr: max by (run, model) (hitstream_serve_staleness_seconds > 60 and hitstream_serve_ready == 1)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The lists of {{ $labels.model }} in run {{ $labels.run }} lack the latest events and erasures."

      - alert: HitstreamServerErrors
        expr: |
          sum by (run, status) (rate(hitstream_serve_requests_total{status=~"5.."}[5m]))
          / ignoring (status) group_left sum by (run) (rate(hitstream_serve_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the requests to the server of run {{ $labels.run }} get a {{ $labels.status }}."

      - alert: HitstreamImpressionsUnwritable
        expr: sum by (run) (rate(hitstream_serve_interleaved_total{outcome=~"unwritable|lost"}[2m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Run {{ $labels.run }} cannot write impressions, so its visitors get production's list."

      - alert: HitstreamDraftUnbalanced
        expr: max by (run, a, b) (hitstream_draft_unbalanced) == 1
        labels: {severity: critical}
        annotations:
          summary: "The draft of {{ $labels.a }} and {{ $labels.b }} in run {{ $labels.run }} is not balanced."

      - alert: HitstreamJudgeDown
        expr: max by (run) (hitstream_judge_down) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Interleaved lists of run {{ $labels.run }} wait for a judge."
