"""Pages, figures and tables."""

import logging

# Under a read-only home, matplotlib takes a temporary folder for its cache, and needs nothing of the user.
logging.getLogger("matplotlib").addFilter(lambda record: record.funcName != "_get_config_or_cache_dir")
