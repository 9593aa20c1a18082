"""Logs the hosts that commands contact through the proxy, and explains failures to the model."""

from wakeline.events import vocabulary as v
from wakeline.runtime.session.log import Session
from wakeline.tools.system.network.hosts import Endpoint

_MOST_FAILURES = 1000  # that are logged; a command can make up any number of names
_MOST_HINTS = 5


class Contacts:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._logged: set[tuple[str, str]] = set()
        self._failures = 0
        self._untold: dict[Endpoint, v.HostContacted] = {}

    def record(self, contact: v.HostContacted) -> None:
        """A host that was reached is on disk before anything is sent to it."""
        session, key = self._session, (contact.host, contact.outcome)
        has_failed, target = contact.outcome != "reached", Endpoint(contact.host, contact.port)
        if not has_failed:
            self._untold.pop(target, None)
        elif len(self._untold) < _MOST_HINTS:
            self._untold[target] = contact
        if key in self._logged or (has_failed and self._failures >= _MOST_FAILURES):
            return
        if session.is_closed:
            raise OSError("the session has ended")
        session.append(contact)
        session.commit_or_seal()
        self._logged.add(key)
        self._failures += has_failed

    def take_hints(self) -> list[str]:
        """Explain each failure since the last call. Programs often hide the proxy's own words."""
        untold, self._untold = self._untold, {}
        return [
            f"the sandbox refused {target}: {contact.reason}. If the command needs it, ask the "
            "user to add it to `network` in config.yaml, or run the command again with "
            "`network: true`, which may need the user's approval."
            if contact.outcome == "refused"
            else f"{target} is open to the sandbox, but could not be reached: {contact.reason}."
            for target, contact in untold.items()
        ]
