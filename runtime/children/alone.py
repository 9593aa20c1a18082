"""A child that is resumed alone has no children to report for it."""

from wakeline.events.lock import is_locked
from wakeline.events.mailbox import Mail
from wakeline.events.store import Store
from wakeline.projections.family import TASK
from wakeline.runtime.children import reports, stored
from wakeline.runtime.session import mail
from wakeline.runtime.session.log import Session


async def tell_parent(session: Session) -> None:
    """Only one that has a host now: any other finds the ending when it is resumed."""
    origin, store = session.state.family.origin, Store.around(session.path)
    log = store.log_of(origin.parent) if origin and origin.kind != TASK else None
    if not (origin and log and is_locked(log.parent)):
        return
    parent = stored.state_of(store, origin.parent)
    if parent and (child := parent.family.children.get(session.header.id)):
        for ending in parent.family.unreported(child.id, session.state.endings):
            notice = reports.notice(child, ending)
            await mail.send(log, Mail(message=notice, queue=reports.queue_for(child)))
