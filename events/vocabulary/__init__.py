"""The events of dsh format v4, and ours, as frozen structs.

A payload lists the keys that wakeline reads or writes. Other keys are tolerated, and stay in
`Event.line`.
"""

from wakeline.events.vocabulary.conversation import *  # noqa: F403
from wakeline.events.vocabulary.envelope import *  # noqa: F403
from wakeline.events.vocabulary.features import *  # noqa: F403
from wakeline.events.vocabulary.files import *  # noqa: F403
from wakeline.events.vocabulary.hooks import *  # noqa: F403
from wakeline.events.vocabulary.own import *  # noqa: F403
from wakeline.events.vocabulary.requests import *  # noqa: F403
from wakeline.events.vocabulary.runs import *  # noqa: F403
from wakeline.events.vocabulary.telegram import *  # noqa: F403
