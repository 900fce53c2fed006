"""`up` on several machines, which share a run's jobs through a Kafka consumer group."""
