"""How several metric objects that get the same batch measure its surfaces once."""

import weakref

from ..scoring.pair import SharedDistances

_MOST_USERS = 32


class LatestBatch:
    """The distances of the latest batch, keyed by the content of its masks, so that a stale one can never match."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._distances: SharedDistances = {}
        # Not ids, since a new metric may get the id of one that is gone.
        self._users: list[weakref.ref[object]] = []

    def for_user(self, user: object) -> SharedDistances:
        """The shared distances. Each metric sees a batch once, so one that asks again has a new batch: start over."""
        if any(each() is user for each in self._users) or len(self._users) >= _MOST_USERS:
            self.clear()
        self._users.append(weakref.ref(user))
        return self._distances


latest_batch = LatestBatch()
