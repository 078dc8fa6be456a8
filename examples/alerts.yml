# Prometheus alert rules for `--listen` of `geoshard watch`, of a relay and of a sink.
groups:
  - name: geoshard
    rules:
      - alert: GeoshardHotPartition
        # An idle topic keeps its last skew, which harms nobody.
        expr: geoshard_partition_hot == 1 and geoshard_partition_messages_per_second > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Partition {{ $labels.partition }} of {{ $labels.topic }} has more load than chance explains
          description: Run geoshard watch to see the cell, then learn a new plan and migrate. More consumers will not help.

      - alert: GeoshardSlowConsumer
        expr: geoshard_partition_behind == 1 unless geoshard_partition_hot == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Group {{ $labels.group }} is behind on partition {{ $labels.partition }} of {{ $labels.topic }}
          description: The load there is ordinary, so its consumers are slow or too few.

      - alert: GeoshardStalledPartition
        expr: geoshard_partition_stalled == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Group {{ $labels.group }} commits nothing on partition {{ $labels.partition }} of {{ $labels.topic }}
          description: Messages are waiting. Check that its consumers run, and that their output is not blocked.

      - alert: GeoshardNewDeadLetters
        expr: geoshard_dead_letters > min_over_time(geoshard_dead_letters[15m])
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.topic }} has new dead letters"
          description: geoshard dead-letters list prints them with their reasons.

      - alert: GeoshardUnfinishedChunks
        expr: geoshard_unfinished_chunk_groups > min_over_time(geoshard_unfinished_chunk_groups[15m])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Large events in {{ $labels.topic }} lack some of their chunks
          description: A producer has died in the middle of an event.

      - alert: GeoshardMigrationLeftOpen
        expr: geoshard_migrating == 1
        for: 1d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.topic }} has been written twice over for a day"
          description: geoshard migrate status says who is holding it up.

      - alert: GeoshardCannotWatch
        expr: geoshard_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.topic }} cannot be read"
          description: The standard error of geoshard watch has the cause.

      - alert: GeoshardServiceWaiting
        expr: geoshard_service_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The {{ $labels.service }} from {{ $labels.source }} to {{ $labels.target }} is waiting out an outage
          description: Its log says what does not answer. It goes on by itself.

      - alert: GeoshardServiceRejecting
        expr: rate(geoshard_service_rejected_messages_total[15m]) > 0.01 * rate(geoshard_service_messages_total[15m])
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.service }} from {{ $labels.source }} rejects over 1% of its messages
          description: Run geoshard dead-letters list on a relay's target, or on a sink's topic.

      - alert: GeoshardServiceLostMessages
        expr: increase(geoshard_service_losses_total[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.source }} could not deliver some messages to its {{ $labels.service }}"
          description: Its log says which, and why. Retention that is shorter than an outage is the usual cause.
