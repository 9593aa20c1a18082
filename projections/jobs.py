"""The background jobs that a log has left open, and those that the model must be told are gone."""

from typing import ClassVar

from wakeline.events import vocabulary as v

NOTICE_KIND = "tool-jobs"
WITH_THE_HOST = "teardown"  # the cause of a job that its host stopped, as at exit or for an undo
GONE = "background jobs are gone"  # the summary of the notice about those


class JobRecords:
    READS: ClassVar[tuple[type[v.Payload], ...]] = (v.JobRegistered, v.JobSettled, v.UserMessage)

    def __init__(self) -> None:
        self.open: dict[str, v.JobRegistered] = {}
        self.seqs: dict[str, int] = {}  # of the open ones' `job/registered`
        self.gone: list[v.JobSettled] = []

    def apply(self, event: v.Event) -> None:
        data = event.data
        if isinstance(data, v.UserMessage):
            if self.gone and (data.source.kind, data.source.summary) == (NOTICE_KIND, GONE):
                self.gone = []
        elif isinstance(data, v.JobSettled):
            self.seqs.pop(data.job_id, None)
            if self.open.pop(data.job_id, None) and data.cause == WITH_THE_HOST:
                self.gone.append(data)
        elif isinstance(data, v.JobRegistered):
            self.open[data.job_id], self.seqs[data.job_id] = data, event.seq
