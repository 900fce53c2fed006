"""The least that FastAPI does for a request: what bench_serve measures against."""

from fastapi import FastAPI

app = FastAPI()


@app.get("/v1/recommend")
async def nothing():
    return {}
