"""`two-stage`: its parameters, the algorithms that it uses by default, and its fit."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from alsoliked.algorithms.algorithm import Algorithm
from alsoliked.algorithms.composite import Composite, children
from alsoliked.algorithms.methods.als import ALS
from alsoliked.algorithms.methods.buy_again import BuyAgain
from alsoliked.algorithms.methods.content_knn import ContentKNN
from alsoliked.algorithms.methods.ease import EASE
from alsoliked.algorithms.methods.ials import ImplicitALS
from alsoliked.algorithms.methods.next_item import NextItem
from alsoliked.algorithms.methods.rp3beta import RP3Beta
from alsoliked.algorithms.methods.sparse_ease import SparseEASE
from alsoliked.algorithms.methods.spectral import Spectral
from alsoliked.algorithms.parameters import Automatic, choice, flag, number, rounded, seed, span
from alsoliked.algorithms.registry import register
from alsoliked.algorithms.scorers.base import Scorer, State
from alsoliked.algorithms.shared.half_lives import nearest_half_life
from alsoliked.data import durations
from alsoliked.data.interactions import Interactions
from alsoliked.data.live.activity import HALF_LIVES
from alsoliked.data.live.timeline import Showings, Timeline
from alsoliked.data.splits.block_slices import BlockSlice, slices_over
from alsoliked.data.splits.by_time import ByTime
from alsoliked.data.splits.choosing import SPLITS, TRAINING_KINDS
from alsoliked.data.splits.sampling import at_hand
from alsoliked.data.splits.split import Split
from alsoliked.data.user_blocks import OneBlock, UserBlocks
from alsoliked.errors import AlsoLikedError
from alsoliked.forks import needs_polars_threads
from alsoliked.kernels.runtime.threads import single_threaded_blas
from alsoliked.progress import notices, task
from alsoliked.ranking.two_stage.first_stage import FirstStage, as_array, from_array, learn_first_stage
from alsoliked.ranking.two_stage.live_features import COUNTS
from alsoliked.ranking.two_stage.live_state import learn_activity
from alsoliked.ranking.two_stage.network import Network
from alsoliked.ranking.two_stage.scorer import TwoStageScorer
from alsoliked.ranking.two_stage.training import TrainingSet
from alsoliked.ranking.two_stage.training_split import choose_pace, choose_training_split

_MOST_EASE_ITEMS = 4000
_CAUTION_AMONG_REPEATS = 4.0  # a household's lists are much the same each week, and easily learnt by heart
_LONG_HISTORY = 20  # items on average, from which general taste helps to foresee the next one


@register
@dataclass(frozen=True, kw_only=True)
class TwoStage(Composite):
    """Several algorithms propose candidates, and a small learnt model scores them. Usually the best."""

    name = "two-stage"
    runs_on_spark = True
    per_user_state = ("activity/tastes",)
    candidates: tuple[Algorithm, ...] | Automatic = children(
        "auto", "The algorithms that propose candidates, the main one first; auto suits the data."
    )
    signals: tuple[Algorithm, ...] | Automatic = children(
        "auto", "Algorithms that only score the candidates."
    )
    size: int | Automatic = number(
        "auto", "Items that the main algorithm proposes; the others, 40% each.", 1, 1000, whole=True
    )
    split: str = choice(
        "auto", "What to foresee; auto is the split that evaluate would take.", *TRAINING_KINDS
    )
    period: str | None = span("The period to foresee, and the unit of recency and trend.")
    pace: str | None = span("Under a split by time, the unit of the live state's half-lives.")
    repeats: bool | Automatic = flag("auto", "Foresee repeats too; auto follows include_seen.")
    visits: bool | Automatic = flag("auto", "Under split=next, each user is one short visit.")
    catalogue: bool | Automatic = flag(
        "auto", "Compare items by the catalogue; auto: unless repeats dominate."
    )
    attributes: bool = flag(False, "Use the users' attributes. auto does where that shows a gain.")
    lists: int = number(60_000, "About how many held-out lists to learn from.", 1, 10_000_000, whole=True)
    hidden: int = number(128, "Hidden units of the network.", 1, 4096, whole=True)
    seed: int = seed()

    @classmethod
    def default_variants(cls, data: Interactions, effort: float = 1.0) -> list[Self]:
        return [cls(lists=max(1000, int(rounded(cls.lists * effort))))]

    def aimed_at(self, split: str | None, include_seen: bool | None) -> Self:
        return replace(
            self,
            split=split if split and self.split == "auto" else self.split,
            repeats=include_seen if include_seen is not None and self.repeats == "auto" else self.repeats,
        )

    def resolved_over(self, blocks: UserBlocks) -> Self:
        data = at_hand(blocks, self.seed)
        planned = self.with_defaults(blocks, data, self.split_for(data))
        return super(TwoStage, planned).resolved_over(blocks)

    @needs_polars_threads
    def split_for(self, data: Interactions) -> Split:
        """The split that these parameters ask to train for, with each "auto" worked out from `data`."""
        kind = None if self.split == "auto" else self.split
        visits = None if self.visits == "auto" else self.visits
        return choose_training_split(data, kind, self.period, self.repeats is True, visits)

    @needs_polars_threads
    def with_defaults(self, blocks: UserBlocks, data: Interactions, split: Split) -> Self:
        """A copy for `split`, with each "auto" worked out, except among the children's own parameters.

        Args:
            blocks: All of the data, whose size decides the children.
            data: What `at_hand` gives of it.
            split: From `split_for`.
        """
        catalogue = not _repeats_dominate(split) if self.catalogue == "auto" else self.catalogue
        pace = self.pace or choose_pace(data, split)
        if pace and not isinstance(split, ByTime):
            raise AlsoLikedError(
                f"two-stage: pace is for split=time or replay, not {split.kind}; leave it out"
            )
        is_fast = _is_fast(pace, split)
        candidates, signals = _default_children(blocks, data, split, is_fast, catalogue, self.seed)
        if self.candidates != "auto":
            candidates, signals = list(self.candidates), []
        if not candidates:
            raise AlsoLikedError("two-stage: candidates names no algorithm; give some, as in [ease;ials]")
        changes: dict[str, Any] = {
            "split": split.kind,
            "period": split.period,
            "pace": pace,
            "repeats": split.repeats,
            "catalogue": catalogue,
        }
        changes |= {"candidates": candidates, "signals": signals if self.signals == "auto" else self.signals}
        if split.kind == "next":
            changes["visits"] = split.visits
        if self.size == "auto":  # a visit is short, so it is cheap to score and leaves much open
            changes["size"] = 160 if split.visits else 25 if is_fast else 100
        return replace(self, **changes)

    @property
    def training_split(self) -> Split:
        """The split that the model is trained for. The parameters must be resolved."""
        visits = self.split == "next" and self.visits is True
        return SPLITS[self.split](period=self.period, repeats=self.repeats is True, visits=visits)

    @property
    def is_fast(self) -> bool:
        """Whether items come and go within a period, as news does. The parameters must be resolved."""
        return _is_fast(self.pace, self.training_split)

    @property
    def fallback_half_life(self) -> str | None:
        if self.pace and self.is_fast:
            return nearest_half_life(durations.seconds(self.pace, "pace") * HALF_LIVES[0])
        return next(filter(None, (each.fallback_half_life for each in self.child_algorithms)), None)

    @needs_polars_threads
    @single_threaded_blas()
    def learn_over(self, blocks: UserBlocks) -> State:
        slices = slices_over(blocks, self.training_split, self.lists, self.seed)
        examples, _ = self.collect_examples(blocks, slices)
        del slices  # which hold masks and copies of the events
        return self.learn_from(examples, blocks)

    def collect_examples(
        self, blocks: UserBlocks, slices: list[BlockSlice], judged: Sequence[tuple[Interactions, int]] = ()
    ) -> tuple[TrainingSet, list[FirstStage]]:
        """Fit the first stage without each slice, and collect examples from that slice's cases.

        Returns the examples, and the fitted first stages of the slices that are `judged`.

        Args:
            blocks: The data that the slices divide.
            slices: From `slices_over`.
            judged: For each of the first few slices, its training side, and how many of its cases are kept
                for judging lists.
        """
        caution = _CAUTION_AMONG_REPEATS if _repeats_dominate(self.training_split) else 1.0
        examples, first_stages, showings = TrainingSet(self.seed, caution), [], Showings(blocks.data)
        with task("Holding out slices", len(slices)) as advance:
            for place, each in enumerate(slices):
                known, n_judged = judged[place] if place < len(judged) else (None, 0)
                side = blocks.narrowed(each.training_side) if known is None else nullcontext(OneBlock(known))
                with side as train:
                    fitted = self.fit_first_stage(train, showings)
                timeline = Timeline.over(blocks, each) if self.pace else None
                examples.add(blocks, each, fitted, n_judged, timeline, showings)
                first_stages += [] if known is None else [fitted()]
                advance(1)
        return examples, first_stages

    def learn_from(self, examples: TrainingSet, blocks: UserBlocks) -> State:
        """The state: a network trained on `examples`, and the first stage fitted on all of the data."""
        state = {f"network/{name}": array for name, array in examples.train(self.hidden)._asdict().items()}
        state["features"] = as_array(examples.names)
        state |= self._learn_first_stage(blocks, Showings(blocks.data))
        if self.pace and examples.names:
            state["activity/ceilings"] = np.array([examples.highest[name] for name in COUNTS])
        return state

    def fit_first_stage(self, train: UserBlocks, showings: Showings | None = None) -> "_FittedFirstStage":
        """The first stage, fitted on what a slice leaves of the data."""
        with notices(shown=False):  # the final fit gives the same ones
            state = self._learn_first_stage(train, showings or Showings(train.data))
        train.require_room(sum(array.nbytes for array in state.values()), "the first stage", "use ials")
        return _FittedFirstStage(self, state, train.data)

    @property
    def needs_retraining(self) -> bool:
        return True

    def scorer(self, state: State, data: Interactions) -> Scorer:
        network = Network(*(state[f"network/{name}"] for name in Network._fields))
        return TwoStageScorer(self._first_stage(state, data), network, from_array(state["features"]))

    def _learn_first_stage(self, blocks: UserBlocks, showings: Showings) -> State:
        children, split = self.child_algorithms, self.training_split
        state = learn_first_stage(
            children, blocks, split, bool(self.catalogue), self.attributes, is_live=bool(self.pace)
        )
        if self.pace:
            state |= learn_activity(
                children,
                state,
                blocks,
                durations.seconds(self.pace, "pace"),
                showings.firsts if showings.exist else None,
            )
        return state

    def _first_stage(self, state: State, data: Interactions) -> FirstStage:
        return FirstStage(
            self.child_algorithms, len(self.candidates), int(self.size), state, data, self.training_split
        )


@dataclass
class _FittedFirstStage:
    """A first stage as plain data, which can be sent to the blocks. Call it for the `FirstStage`."""

    algorithm: TwoStage
    state: State
    data: Interactions

    def __call__(self) -> FirstStage:
        return self._built

    @cached_property
    def _built(self) -> FirstStage:
        return self.algorithm._first_stage(self.state, self.data)


def _default_children(
    blocks: UserBlocks, data: Interactions, split: Split, is_fast: bool, use_catalogue: bool, seed: int
) -> tuple[list[Algorithm], list[Algorithm]]:
    """The default algorithms for `split`: those that propose candidates, and those that only score them."""
    signals: list[Algorithm] = [ALS(seed=seed)] if data.scale else []
    # Taste changes more slowly than what is popular.
    half_life = (
        nearest_half_life(6 * split.period_seconds)
        if isinstance(split, ByTime) and split.period_seconds
        else None
    )
    factors = ImplicitALS(
        factors=64 if blocks.n_pairs < 500_000 else 128, iterations=8, half_life=half_life, seed=seed
    )
    # EASE on the popular items, where those make up most of the data, and otherwise its sparse form.
    dense_ease = EASE.of_popular_items(blocks.data, min(8 * math.sqrt(blocks.n_pairs), _MOST_EASE_ITEMS))
    ease = replace(dense_ease or SparseEASE(), half_life=half_life)
    taste: list[Algorithm] = [ease, factors, RP3Beta(k=100, half_life=half_life)]
    own: list[Algorithm] = [BuyAgain()] if split.repeats or data.has_interest else []
    candidates: list[Algorithm]
    if split.kind == "next":
        candidates = [NextItem(), NextItem(window=1, reverse=0, hop=0, k=50), RP3Beta(k=100), *own]
        signals += [NextItem(window=30, reverse=0.5, hop=5, popularity=0, k=150)] if split.visits else []
        signals += [NextItem(reverse=0, hop=0, k=100), NextItem(reverse=1, hop=0, k=100)]
        signals += [ease, replace(factors, factors=64)] if len(data) >= _LONG_HISTORY * data.n_users else []
    elif is_fast:  # nearly all that is wanted is newer than the fit, whose use is to tell tastes apart
        candidates = [factors, *own]
    elif _repeats_dominate(split):
        candidates = [BuyAgain(half_life=half_life), ease, RP3Beta(k=50, half_life=half_life)]
    elif split.kind == "last":
        candidates = [ease, factors, RP3Beta(k=50), NextItem(memory=6, k=40), *own]
    else:
        candidates = taste + own
    if factors in candidates and dense_ease is None and not is_fast:
        # It reaches items that sparse neighbours do not.
        signals.append(Spectral(half_life=half_life, seed=seed))
    if use_catalogue and ContentKNN.can_compare(data):
        candidates.append(ContentKNN())
    return candidates, signals


def _repeats_dominate(split: Split) -> bool:
    """Whether the targets are mostly what the user keeps buying, as with groceries, so taste adds little."""
    return split.repeats and isinstance(split, ByTime)


def _is_fast(pace: str | None, split: Split) -> bool:
    """Whether items come and go within a period, as news does."""
    return pace is not None and durations.seconds(pace, "pace") < (split.period_seconds or 0)
