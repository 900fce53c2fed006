# From the repository's root: docker build -f deploy/Dockerfile -t hitstream .
FROM python:3.14.8-slim

COPY pyproject.toml README.md LICENSE /source/
COPY hitstream /source/hitstream
COPY consumer /source/consumer
COPY producers /source/producers
RUN pip install --no-cache-dir /source[msk,registry] && rm -r /source
RUN mkdir /logs && hitstream generate /logs/sample.parquet --events 1000000
RUN useradd --uid 10001 --create-home hitstream && install -d -o hitstream /state

# Checkpoints and compiled models both outlive a container, in a volume at /state.
ENV XDG_STATE_HOME=/state HITSTREAM_CACHE=/state/compiled PYTHONUNBUFFERED=1
USER 10001
WORKDIR /state
ENTRYPOINT ["hitstream"]
