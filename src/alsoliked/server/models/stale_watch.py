"""Watching whether a served model has gone stale, counting the events that it has yet to learn."""

from alsoliked.model.model import Model, stale_at
from alsoliked.progress import log
from alsoliked.server.event_log.following import LogFollower


class StaleWatch:
    """Applies the rule of `model.staleness` to the live state, only when asked. No list waits for it."""

    def __init__(self, model: Model, follower: LogFollower) -> None:
        self._model, self._follower, self._has_warned = model, follower, False
        self._judged: tuple[object, str | None] = None, None  # a moment, and its notice

    @property
    def notice(self) -> str | None:
        """The sentence that says that the model is stale, or None if it is not."""
        live, (moment, notice) = self._follower.state.model, self._judged
        if live.moment is not moment:
            notice = stale_at(self._model, int(live.stats.counts.sum()), live.stats.clock)
            self._judged = live.moment, notice
        return notice

    def warn_once(self) -> None:
        """Log the notice, if there is one and it has not been logged yet."""
        if not self._has_warned and (notice := self.notice):
            self._has_warned = True
            log.warning(notice)
