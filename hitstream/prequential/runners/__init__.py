"""What takes each kind of model through a block's steps."""
