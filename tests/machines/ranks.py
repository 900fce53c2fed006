"""Prints a digest of some models' ranks on a generated log, to compare between machines."""

from hashlib import sha256

import hitstream
from hitstream.logs.generate import generate

log = hitstream.read_log(generate(5000, users=100, items=300))
for spec in ("isgd", "ipitf", "itemknn", "blend"):
    model = hitstream.evaluate(log, [spec], progress=False).models[spec]
    print(spec, f"{model.hit_rate(20):.4f}", sha256(model.ranks).hexdigest()[:16], flush=True)
