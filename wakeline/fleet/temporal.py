"""Connects to Temporal, starts or wakes a session's workflow, and describes the queue."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from msgspec import Struct
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, TLSConfig

from wakeline.events.errors import UsageError, WakelineError
from wakeline.fleet.workflow import WAKE, WORKFLOW, WorkflowInput
from wakeline.runtime.config import yamlfile
from wakeline.runtime.config.schema import FleetSettings, Tls

_PATIENCE = timedelta(seconds=30)
_SILENCE = timedelta(seconds=90)  # A live worker asks for work at least once a minute.

# The SDK reports a failed connection only as the debugging text of a Rust error.
_CAUSES = {
    "ConnectionRefused": "nothing listens there; start it, or correct `fleet.address`",
    "dns error": "its name is not known; correct `fleet.address`",
    "TimedOut|Timeout|timed out": "it does not answer; check `fleet.address` and the network",
    "UnknownIssuer|BadSignature": "its certificate is from an unknown authority; "
    "give the right one in `fleet.tls.ca`",
    "NotValidForName": "its certificate is for another name; give that in `fleet.tls.server_name`",
    r"InvalidCertificate\(Expired": "its certificate has expired",
    "InvalidContentType": "it does not speak TLS; set `fleet.tls` to false if that is intended",
    "KeyMismatch": "`fleet.tls.key` is not the key of `fleet.tls.cert`",
    "PrivateKeyParseError": "`fleet.tls.key` is not a private key, or it has a passphrase",
    "CertificateParseError": "a certificate in `fleet.tls` is damaged",
    "code: (Unauthenticated|PermissionDenied)": "it denies access; "
    "check `fleet.namespace`, and the key that `fleet.api_key_env` names",
    "hyper::Error|AlertReceived": "it closed the connection; "
    "check whether it needs `fleet.tls`, or another client certificate",
}


class WorkerSeen(Struct):
    name: str
    last_seen: datetime
    silent: bool  # Temporal continues listing a worker that has stopped, for five minutes.


class QueueStatus(Struct):
    address: str
    namespace: str
    queue: str
    workers: list[WorkerSeen]
    open: int  # the sessions that are queued, running or waiting for a person
    queued: int
    oldest_queued_sec: float


class Temporal:
    def __init__(self, client: Client, settings: FleetSettings) -> None:
        self.client, self._settings = client, settings

    @classmethod
    async def connect(cls, settings: FleetSettings, home: Path, api_key: str | None) -> Self:
        # The SDK also takes a URL, and then its scheme overrules the TLS settings.
        if not re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d+", settings.address):
            raise UsageError("write `fleet.address` as HOST:PORT, such as 127.0.0.1:7233")
        tls = _tls_config(settings.tls, home) if isinstance(settings.tls, Tls) else settings.tls
        quiet = LoggingConfig(TelemetryFilter(core_level="ERROR", other_level="ERROR"))
        try:
            client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=api_key,
                tls=tls,
                connect_timeout=_PATIENCE / 3,
                runtime=Runtime(telemetry=TelemetryConfig(logging=quiet)),
            )
        except (RuntimeError, ValueError) as error:
            text = _one_line(error, api_key)
            cause = next((said for sign, said in _CAUSES.items() if re.search(sign, text)), text)
            raise WakelineError(
                f"cannot connect to Temporal at {settings.address}: {cause}"
            ) from None
        return cls(client, settings)

    async def wake(self, session: str, queue: str) -> None:
        """Signal the session's workflow, or start one. Temporal makes that a single step."""
        timeout = self._settings.heartbeat_timeout_sec
        with self._explaining():
            await self.client.start_workflow(
                WORKFLOW,
                WorkflowInput(session, timeout),
                id=session,
                task_queue=queue,
                start_signal=WAKE,
                task_timeout=timedelta(seconds=min(timeout, 10)),  # A frozen worker may hold one.
                rpc_timeout=_PATIENCE,
            )

    async def status(self) -> QueueStatus:
        settings, found = self._settings, []
        name = settings.queue.replace("\\", "\\\\").replace("'", "\\'")
        with self._explaining():
            for kind in (
                TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
                TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            ):
                request = DescribeTaskQueueRequest(
                    namespace=settings.namespace,
                    task_queue=TaskQueue(name=settings.queue),
                    task_queue_type=kind,
                    report_stats=True,
                )
                service = self.client.workflow_service
                found.append(await service.describe_task_queue(request, True, timeout=_PATIENCE))
            query = f"TaskQueue = '{name}' AND ExecutionStatus = 'Running'"
            running = await self.client.count_workflows(query, rpc_timeout=_PATIENCE)
        # A worker with no free slot asks for no activities, but it still asks for workflow tasks.
        polls = [
            (poller.identity, poller.last_access_time.ToDatetime(UTC))
            for one in found
            for poller in one.pollers
        ]
        latest, now = dict(sorted(polls)), datetime.now(UTC)
        return QueueStatus(
            settings.address,
            settings.namespace,
            settings.queue,
            [WorkerSeen(who, when, now - when > _SILENCE) for who, when in latest.items()],
            running.count,
            sum(one.stats.approximate_backlog_count for one in found),
            max(one.stats.approximate_backlog_age.ToMilliseconds() for one in found) / 1000,
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            cause = _one_line(error, self.client.api_key)
            raise WakelineError(f"Temporal at {self._settings.address}: {cause}") from None


def _one_line(error: Exception, api_key: str | None) -> str:
    """A server or a proxy may quote the key that it refuses."""
    return " ".join((str(error).replace(api_key, "[key]") if api_key else str(error)).split())


def path_of(name: str, home: Path) -> Path:
    """A relative path in the config starts at the config's folder."""
    return home / os.path.expanduser(name)


def _tls_config(tls: Tls, home: Path) -> TLSConfig:
    def read(key: str, name: str | None) -> bytes | None:
        if name is None:
            return None
        data = yamlfile.read(path_of(name, home))
        if (start := data.find(b"-----BEGIN ")) < 0:
            raise UsageError(f"`fleet.tls.{key}`: {name} is not a PEM file in ASCII or UTF-8")
        return data[start:]

    return TLSConfig(
        read("ca", tls.ca), tls.server_name, read("cert", tls.cert), read("key", tls.key)
    )
