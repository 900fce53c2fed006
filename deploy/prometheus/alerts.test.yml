# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: A stall alerts once it has lasted, and a hiccup does not
    interval: 1m
    input_series:
      - {series: 'hitstream_stalled{run="r",model="dead"}', values: 0 0 1x5}
      - {series: 'hitstream_stalled{run="r",model="hiccup"}', values: 0 0 1 0 1 0}
    alert_rule_test:
      - {eval_time: 2m, alertname: HitstreamModelStalled}
      - eval_time: 4m
        alertname: HitstreamModelStalled
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: dead}
            exp_annotations: {summary: "dead gives no results in run r, though events wait."}

  - name: A model that works in vain alerts once that has lasted
    interval: 1m
    input_series:
      - {series: 'hitstream_nothing_scored{run="r",model="idle"}', values: 0 1x5}
      - {series: 'hitstream_nothing_scored{run="r",model="blind"}', values: 0 1 0x4}
      - {series: 'hitstream_nothing_learned{run="r",model="idle"}', values: 0x6}
      - {series: 'hitstream_nothing_learned{run="r",model="blind"}', values: 0 1x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: HitstreamNothingScored}
      - eval_time: 3m
        alertname: HitstreamNothingScored
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: idle}
            exp_annotations: {summary: "Events arrive in run r, and idle scores none. /summary says why."}
      - eval_time: 3m
        alertname: HitstreamNothingLearned
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: blind}
            exp_annotations: {summary: "Events arrive in run r, and blind learns none. /summary says why."}

  - name: A relay in trouble alerts, and one that restarts or catches up does not
    interval: 1m
    input_series:
      - {series: 'hitstream_relay_down{run="dead"}', values: 0 1x20}
      - {series: 'hitstream_relay_waiting{run="dead"}', values: 0x21}
      - {series: 'hitstream_relay_down{run="held"}', values: 0x21}
      - {series: 'hitstream_relay_waiting{run="held"}', values: 0 1x20}
      - {series: 'hitstream_relay_down{run="fine"}', values: 0 0 0 1 0x17}
      - {series: 'hitstream_relay_waiting{run="fine"}', values: 0x21}
      - {series: 'hitstream_relay_unreadable{run="garbled"}', values: 0 1x20}
      - {series: 'hitstream_relay_unreadable{run="fine"}', values: 0 0 0 1 0x17}
      - {series: 'hitstream_relay_lag_records{run="slow"}', values: 0+600x20}
      - {series: 'hitstream_relay_lag_records{run="fine"}', values: 90000-600x20}
    alert_rule_test:
      - eval_time: 3m
        alertname: HitstreamRelayDown
        exp_alerts:
          - exp_labels: {severity: critical, run: dead}
            exp_annotations: {summary: "The relay of run dead is down, or waits for a service. /summary says which."}
          - exp_labels: {severity: critical, run: held}
            exp_annotations: {summary: "The relay of run held is down, or waits for a service. /summary says which."}
      - eval_time: 3m
        alertname: HitstreamRelayUnreadable
        exp_alerts:
          - exp_labels: {severity: critical, run: garbled}
            exp_annotations: {summary: "The relay of run garbled cannot read most records. /summary says why."}
      - eval_time: 15m
        alertname: HitstreamRelayLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, run: slow}
            exp_annotations: {summary: "The relay of run slow falls ever further behind its source."}

  - name: Only a lag that is large and keeps growing alerts
    interval: 1m
    input_series:
      - {series: 'hitstream_lag_events{run="r",model="slow"}', values: 0+600x20}
      - {series: 'hitstream_lag_events{run="r",model="catching-up"}', values: 90000-600x20}
      - {series: 'hitstream_lag_events{run="r",model="small"}', values: 0+10x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: HitstreamLagGrowing}
      - eval_time: 15m
        alertname: HitstreamLagGrowing
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: slow}
            exp_annotations: {summary: "slow falls ever further behind in run r."}

  - name: A collapse alerts; a dip does not, nor does the noise of a rare hit
    interval: 1m
    input_series:
      - {series: 'hitstream_hit_rate{run="r",model="broken",cutoff="20"}', values: 0.2 0.05x10}
      - {series: 'hitstream_overall_hit_rate{run="r",model="broken",cutoff="20"}', values: 0.2x11}
      - {series: 'hitstream_window_events{run="r",model="broken"}', values: 5000x11}
      - {series: 'hitstream_hit_rate{run="r",model="fine",cutoff="20"}', values: 0.15x11}
      - {series: 'hitstream_overall_hit_rate{run="r",model="fine",cutoff="20"}', values: 0.2x11}
      - {series: 'hitstream_hit_rate{run="r",model="fine",cutoff="1"}', values: 0.0002x11}
      - {series: 'hitstream_overall_hit_rate{run="r",model="fine",cutoff="1"}', values: 0.001x11}
      - {series: 'hitstream_window_events{run="r",model="fine"}', values: 5000x11}
    alert_rule_test:
      - {eval_time: 3m, alertname: HitstreamHitRateCollapsed}
      - eval_time: 10m
        alertname: HitstreamHitRateCollapsed
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: broken}
            exp_annotations: {summary: "broken is down to 25% of its overall hit rate in run r."}

  - name: A challenger's win is news for an hour
    interval: 1m
    input_series:
      - {series: 'hitstream_challenger_won{run="r",model="blend",rival="logged"}', values: 0x9 1x120}
    alert_rule_test:
      - {eval_time: 5m, alertname: HitstreamChallengerWon}
      - eval_time: 15m
        alertname: HitstreamChallengerWon
        exp_alerts:
          - exp_labels: {severity: info, run: r, model: blend, rival: logged}
            exp_annotations: {summary: "The verdict in run r is for blend, against logged."}
      - {eval_time: 80m, alertname: HitstreamChallengerWon}

  - name: A shard has two minutes to start
    interval: 1m
    input_series:
      - {series: 'hitstream_missing_shards{run="r",model="split"}', values: 2 1x5}
      - {series: 'hitstream_missing_shards{run="r",model="late"}', values: 1 1 0x4}
    alert_rule_test:
      - eval_time: 3m
        alertname: HitstreamShardMissing
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: split}
            exp_annotations: {summary: "split lacks 1 of its shards in run r."}

  - name: Rejections alert while they go on
    interval: 1m
    input_series:
      - {series: 'hitstream_rejected_total{run="r",reason="conflict"}', values: 0 0 5x30}
      - {series: 'hitstream_rejected_total{run="r",reason="malformed"}', values: 0x30}
    alert_rule_test:
      - eval_time: 5m
        alertname: HitstreamRecordsRejected
        exp_alerts:
          - exp_labels: {severity: warning, run: r, reason: conflict}
            exp_annotations: {summary: "Records of run r are left out (conflict). /summary says more."}
      - {eval_time: 20m, alertname: HitstreamRecordsRejected}

  - name: An exporter that is gone or in trouble alerts
    interval: 1m
    input_series:
      - {series: 'up{job="hitstream",instance="gone"}', values: 1 0x5}
      - {series: 'up{job="hitstream",instance="troubled"}', values: 1x5}
      - {series: 'hitstream_exporter_healthy{run="r",instance="troubled"}', values: 1 0x5}
      - {series: 'up{job="another",instance="not-ours"}', values: 0x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: HitstreamExporterDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: gone}
            exp_annotations: {summary: "The exporter at gone is down or in trouble. /health says more."}
          - exp_labels: {severity: critical, instance: troubled}
            exp_annotations: {summary: "The exporter at troubled is down or in trouble. /health says more."}

  - name: A server that has gone alerts, and one that never was or is still catching up does not
    interval: 1m
    input_series:
      - {series: 'up{job="hitstream-serve",instance="gone"}', values: 1 1 0x5}
      - {series: 'up{job="hitstream-serve",instance="none"}', values: 0x7}
      - {series: 'hitstream_serve_ready{instance="new",run="r",model="m"}', values: 0x7}
      - {series: 'hitstream_serve_staleness_seconds{instance="new",run="r",model="m"}', values: 0+60x7}
      - {series: 'hitstream_serve_ready{instance="cut off",run="r",model="n"}', values: 1x7}
      - {series: 'hitstream_serve_staleness_seconds{instance="cut off",run="r",model="n"}', values: 0+60x7}
    alert_rule_test:
      - eval_time: 6m
        alertname: HitstreamServerDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: gone}
            exp_annotations: {summary: "The server at gone is down, or a model of it is. /health says more."}
      - eval_time: 6m
        alertname: HitstreamServerStale
        exp_alerts:
          - exp_labels: {severity: warning, run: r, model: "n"}
            exp_annotations: {summary: "The lists of n in run r lack the latest events and erasures."}
