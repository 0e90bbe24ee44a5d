"""How several metric objects that get the same batch measure its surfaces once."""

from ..scoring.pair import SharedDistances

_MOST_USERS = 32


class LatestBatch:
    """The distances of the latest batch, keyed by the content of its masks, so that a stale one can never match."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._distances: SharedDistances = {}
        self._users: set[int] = set()

    def for_user(self, user: object) -> SharedDistances:
        """The shared distances. Each metric sees a batch once, so one that asks again has a new batch: start over."""
        if id(user) in self._users or len(self._users) >= _MOST_USERS:
            self.clear()
        self._users.add(id(user))
        return self._distances


latest_batch = LatestBatch()
