"""The least that FastAPI does for a request: what bench_serve measures against."""

from fastapi import FastAPI

app = FastAPI()


@app.get("/v1/recommend")
async def nothing():
    return {}


@app.get("/plain")
def nothing_in_a_thread():
    return {}
