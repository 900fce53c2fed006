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
