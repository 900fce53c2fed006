"""The paper's models, a file each, and what factor models share."""
