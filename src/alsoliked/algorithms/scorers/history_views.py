"""The form in which a two-stage model shows a batch of histories to the scorers of its first stage."""

from dataclasses import dataclass, field

from alsoliked.data.events import Events
from alsoliked.data.histories import Histories
from alsoliked.kernels.runtime.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.two_stage.views import ViewedEvents


@dataclass(eq=False)
class HistoryViews:
    """Histories under several views. A view is one way to weigh the events, such as the last one alone."""

    histories: Histories
    """Their warm items alone."""
    with_cold_items: Histories
    """The whole histories, for the scorers that can take cold items. `Scorer.narrowed` suits them to each."""
    events: Events
    """The histories' events, without those of items that the first stage does not know."""
    viewed: ViewedEvents
    """The same events, with a row of weights for each view."""
    has_likes: Array
    """Whether each history has anything to recommend from."""
    recent: Sparse | None
    """Where the next item is wanted: a row for each history, in which the latest events weigh most."""
    vectors: dict[object, Array] = field(default_factory=dict)
    """A cache of the histories' vectors under each factor model, which proposing and scoring both need."""
