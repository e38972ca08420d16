"""Brings a database to today's schema, with Alembic. Never edit a script that has been released."""

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from gateway.errors import GatewayError


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(select(column("version_num")).select_from(table("alembic_version")))


def upgrade(connection: Connection, name: str) -> None:
    """Run the missing scripts inside the caller's transaction. `name` is for messages."""
    from alembic import command  # most starts have nothing to migrate
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if (revision := revision_of(connection)) and revision not in known:
        message = f"{name} has format {revision}, which only a later gateway can read."
        raise GatewayError(message, 500, code="storage_failed")
    command.upgrade(config, "head")
