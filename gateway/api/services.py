"""What the routes share, and its start and end."""

from gateway.config import Config
from gateway.engines.registry import check_engines
from gateway.moderation.scorer import Scorer
from gateway.sessions.manager import SessionManager


class Services:
    def __init__(self, config: Config) -> None:
        check_engines(config)
        self.manager = SessionManager(config)
        self.scorer = Scorer()

    @property
    def config(self) -> Config:
        return self.manager.config

    async def start(self) -> None:
        """A pre-filter that cannot load stops the start."""
        if self.config.moderation:
            await self.manager.resolve(self.config.classifier(None), patient=True)

    async def close(self) -> None:
        await self.manager.close()
