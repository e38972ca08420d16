"""PostgreSQL, for replicas on several machines."""

from sqlalchemy import create_engine, make_url
from sqlalchemy.exc import ArgumentError

from gateway.errors import GatewayError
from gateway.storage.backend import Backend, Result, Work

LOCK_ID = 0x6761746577617921  # any number that other programs are unlikely to use
DISK_FULL = "53100"
CONNECTION_DEFAULTS = {
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "tcp_user_timeout": "10000",
    "application_name": "gateway",
    "client_encoding": "utf8",
}


class Postgres(Backend):
    writers, patience = 4, 10

    def __init__(self, address: str) -> None:
        advice = "GATEWAY_DATABASE_URL should look like postgresql://USER:PASSWORD@HOST/DATABASE."
        try:
            url = make_url(address)
        except (ArgumentError, ValueError):
            raise GatewayError(advice) from None  # its own message may quote the password
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise GatewayError(advice)
        self.name = url.set(query={}).render_as_string(hide_password=True)
        url = url.set(drivername="postgresql+psycopg", query=CONNECTION_DEFAULTS | dict(url.query))
        self._engine = create_engine(url, pool_size=10, hide_parameters=True)

    def read(self, work: Work[Result]) -> Result:
        with self._engine.connect() as connection:
            return work(connection.execution_options(isolation_level="REPEATABLE READ"))

    def write(self, work: Work[Result], *, durable: bool = True, alone: bool = False) -> Result:
        lock = "pg_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
        hurry = "" if durable else ", set_config('synchronous_commit', 'off', true)"
        with self._engine.begin() as connection:
            connection.exec_driver_sql(f"SELECT {lock}({LOCK_ID}){hurry}")
            return work(connection)

    def status_of(self, error: BaseException) -> int:
        return 507 if getattr(error, "sqlstate", None) == DISK_FULL else 503

    def close(self) -> None:
        self._engine.dispose()
