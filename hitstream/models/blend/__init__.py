"""`blend`. From `model`, `scoring` has the `signals` describe `candidates`, and `network` weighs `features`."""
