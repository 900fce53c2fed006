"""The study tools: tuning, audits and the paper's experiment."""
