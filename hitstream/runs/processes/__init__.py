"""The processes of a run, as their parent has them."""
