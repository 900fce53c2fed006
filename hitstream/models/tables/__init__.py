"""The tables that models share: ids, counts, histories, and how a model's state grows and is saved."""
