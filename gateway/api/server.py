"""Runs the application under uvicorn."""

import uvicorn
import uvloop

from gateway.api.app import build_app
from gateway.api.services import Services
from gateway.config import Config

SHUTDOWN_SECONDS = 30


def serve(config: Config, host: str, port: int) -> None:
    uvloop.run(_serve(Services(config), host, port))


async def _serve(services: Services, host: str, port: int) -> None:
    settings = uvicorn.Config(
        build_app(services), host, port, timeout_graceful_shutdown=SHUTDOWN_SECONDS
    )
    try:
        await services.start()  # here, a failure is one line; in the lifespan, a traceback
        await uvicorn.Server(settings).serve()
    finally:
        await services.close()
