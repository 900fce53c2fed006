"""`blend`. Start at `model`; `scoring` leads from a query to scores, and `network` weighs the `features`.

Each signal has a file with its tables, how it counts an event, and how it describes the `candidates`: `trends`,
`history`, `together`, `attributes`, `context`, `habits` and `latent`.
"""
