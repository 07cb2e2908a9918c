"""What the network is told about each candidate. To add a feature, add a function to `FEATURES`.

A function yields names and values: a row of values for each name, with a column for each candidate. A name is
"group:detail", and reasons go by the group; the group of a child algorithm is its number. A model stores the
names that it was trained on, so a new feature leaves old models as they are.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from alsoliked.algorithms.scorers.base import Scorer, checked_scores
from alsoliked.algorithms.scorers.factors import Factors
from alsoliked.algorithms.scorers.item_weights import DenseWeights, SparseWeights
from alsoliked.kernels.candidates import candidate_of_events, profile_dots, table_sums, vector_dots
from alsoliked.kernels.dense import times_dense
from alsoliked.kernels.jit import Array
from alsoliked.kernels.sparse import Sparse
from alsoliked.kernels.threads import even_ranges
from alsoliked.ranking.segments import Segments
from alsoliked.ranking.two_stage.candidates import Candidates
from alsoliked.ranking.two_stage.views import HistoryViews

SEGMENT_GROUP = "segment"
_MOST_KINDS = 8

Blocks = Iterator[tuple[Sequence[str], Array]]


@dataclass(frozen=True, eq=False)
class FeatureSources:
    """What a fit leaves for the features to be made from."""

    scorers: dict[int, Scorer]
    """The child algorithms that know taste, by number. A baseline has only its votes."""
    trait_names: list[str]
    traits: Array
    """A padded row for each item: its traits, and then a 1."""
    columns: list[Sparse]
    """For each of some catalogue columns, a row of unit length for each item."""
    kinds: list[str]
    """The kinds of event that the fit knew."""
    segments: Segments | None
    """The users' attributes, if they are used."""
    attributes: list[str]
    """The columns of those that the fit used."""

    @cached_property
    def steady_traits(self) -> list[int]:
        """The traits that describe a history's items too. Today's trend says little about those."""
        return [place for place, name in enumerate(self.trait_names) if not name.startswith("trend:")]


@dataclass(frozen=True, eq=False)
class Batch:
    """Histories, and the candidates of each."""

    sources: FeatureSources
    views: HistoryViews
    candidates: Candidates
    slots: Array

    @cached_property
    def rows(self) -> Array:
        """Each candidate's history."""
        return self.candidates.table.spread(np.arange(self.candidates.table.n_rows))

    def where(self, keep: Array) -> "Batch":
        """Only the candidates that `keep` marks. A candidate's features do not depend on the others."""
        return Batch(self.sources, self.views, self.candidates.where(keep), self.slots)

    def of_history(self, values: Sequence[Array] | Array) -> Array:
        """Rows of values for each history, as rows for each candidate."""
        return np.asarray(values, np.float32).take(self.rows, axis=1)


def collect(batch: Batch) -> tuple[list[str], Array]:
    """Every feature's name, and a float32 row of values for each."""
    blocks = [block for feature in FEATURES for block in feature(batch)]
    names = [name for block_names, _ in blocks for name in block_names]
    values = np.empty((len(names), len(batch.rows)), np.float32)
    return names, np.concatenate([block for _, block in blocks], out=values, casting="unsafe")


def votes(batch: Batch) -> Blocks:
    """The candidate's place in each algorithm's list."""
    yield [f"{number}:vote" for number in range(len(batch.candidates.votes))], batch.candidates.votes


def algorithm_scores(batch: Batch) -> Blocks:
    """Each algorithm's score: under every view of the history, if it has a table of item-to-item weights."""
    views, table = batch.views, batch.candidates.table
    for number, scorer in batch.sources.scorers.items():
        if isinstance(scorer, SparseWeights | DenseWeights):
            sums = table_sums(scorer.weights, views.indptr, views.items, views.weights, table, batch.slots)
            yield [f"{number}:{view}" for view in (*views.names, "strongest")], sums
        elif isinstance(scorer, Factors):
            vectors = views.vectors(scorer)
            dots = vector_dots(vectors, scorer.items, table)
            norms = np.sqrt(np.square(vectors).sum(axis=1))[batch.rows] * scorer.item_norms.take(
                table.indices, mode="clip"
            )
            yield [f"{number}:score", f"{number}:cosine"], np.array([dots, dots / (norms + 1e-20)])
        else:
            yield [f"{number}:score"], _picked_scores(scorer, batch)[None]


def catalogue_likeness(batch: Batch) -> Blocks:
    """How much the candidate resembles the history in each catalogue column, under every view."""
    views = batch.views
    if batch.sources.columns:
        totals = np.array([views.sums(weights) for weights in views.weights])
        weights = views.weights / np.maximum(totals, 1e-9).astype(np.float32).take(views.owners, axis=1)
        for number, column in enumerate(batch.sources.columns):
            dots = profile_dots(column, views.indptr, views.items, weights, batch.candidates.table)
            yield [f"catalogue:{number} {view}" for view in views.names], dots


def traits(batch: Batch) -> Blocks:
    """The candidate's traits, and those of the history's items to set beside them."""
    sources, views = batch.sources, batch.views
    names, steady = sources.trait_names, sources.steady_traits
    yield names, sources.traits.take(batch.candidates.table.indices, axis=0)[:, : len(names)].T
    for row in (0, -1):  # the narrowest view and the broadest
        sums = times_dense(Sparse(views.indptr, views.items, views.weights[row], 0), sources.traits).T
        means = sums[steady] / np.maximum(sums[len(names)], 1e-20)
        yield [f"user:{views.names[row]} {names[place]}" for place in steady], batch.of_history(means)


def activity(batch: Batch) -> Blocks:
    """How much the user has done, and how lately."""
    views = batch.views
    lengths = np.maximum(views.lengths, 1)
    found = {
        "user:events": views.lengths,
        "user:distinct share": views.histories.table.lengths / lengths,
        "user:mean amount": views.sums(views.amounts) / lengths,
    }
    if views.goal.split != "random":
        starts_step = views.events.starts_step()
        found["user:steps"] = views.sums(starts_step)
        if views.goal.period is not None:
            age = np.append(views.periods_back, 0)
            found["user:idle for"], found["user:age"] = age[views.indptr[1:] - 1], age[views.indptr[:-1]]
            for half_life in (2, 10):
                found[f"user:steps {half_life}"] = views.sums(starts_step * np.exp2(age[:-1] / -half_life))
    yield list(found), batch.of_history(list(found.values()))


def repeats(batch: Batch) -> Blocks:
    """How often and how lately the user has had the candidate itself, and whether it is due again."""
    views, size = batch.views, len(batch.rows)
    if not views.goal.repeats:
        return
    matches = candidate_of_events(views.indptr, views.items, batch.candidates.table, batch.slots)
    own = np.flatnonzero(matches >= 0)
    candidate, back, age = matches[own], views.steps_back[own], views.periods_back[own]

    def total(per_event: Array | None) -> Array:
        return np.bincount(candidate, per_event, size)

    def largest(per_event: Array) -> Array:
        found = np.zeros(size, np.float32)
        np.maximum.at(found, candidate, per_event)
        return found

    times, first = total(None), largest(back)
    found = {"times": times, "amount": total(views.amounts[own]), "share of steps": times / (first + 2)}
    found |= {
        "first": first,
        "nearness": largest(1 / (1 + back)),
        "opened": total(views.events.steps[own] == 0),
    }
    found |= {f"{steps} steps back": total(back == steps) for steps in range(3)}
    found |= {f"steps {memory}": total(np.exp(back / -memory)) for memory in (2.5, 10, 40)}
    if views.goal.period is not None:
        found |= {f"periods {life}": total(np.exp2(age / -life)) for life in (0.5, 2, 6, 20)}
        oldest, recency = largest(age), largest(1 / (1 + age))
        since = 1 / np.where(recency > 0, recency, 1) - 1
        gap = np.maximum(oldest - since, 0) / np.maximum(times - 1, 1) * (times > 1)
        found |= {
            "recency": recency,
            "age": oldest,
            "gap": gap,
            "due": (since + 0.1) / (gap + 0.1) * (times > 1),
        }
    for kind, is_kind in _kinds(batch):
        found[f"kind {kind}"] = total(is_kind[own])
    yield [f"repeat:{name}" for name in found], np.array(list(found.values()), np.float32)


def event_kinds(batch: Batch) -> Blocks:
    """How much of the history's latest activity is of each kind, such as views or purchases."""
    views = batch.views
    for kind, is_kind in _kinds(batch):
        yield [f"user:kind {kind}"], batch.of_history([views.sums(is_kind * views.weights[0])])


def segment_lifts(batch: Batch) -> Blocks:
    """How much more than everyone the people with each of the user's attributes like the candidate."""
    sources = batch.sources
    for name in sources.attributes:
        lifts = np.ones(len(batch.rows), np.float32)
        if sources.segments and (found := sources.segments.lift_tables.get(name)):
            rows, table = found
            lifts = table[rows[batch.views.histories.users][batch.rows], batch.candidates.table.indices]
        yield [f"{SEGMENT_GROUP}:{name}"], np.log(lifts)[None]


FEATURES: tuple[Callable[[Batch], Blocks], ...] = (
    votes,
    algorithm_scores,
    catalogue_likeness,
    traits,
    activity,
    repeats,
    event_kinds,
    segment_lifts,
)


def _kinds(batch: Batch) -> Iterator[tuple[str, Array]]:
    """Each kind of event that the fit knew, and which events are of it."""
    codes = batch.views.events.kinds
    for kind in batch.sources.kinds[:_MOST_KINDS]:
        names = batch.views.data.kind_names
        if codes is None or kind not in names:
            yield kind, np.zeros(len(batch.views.items), np.bool_)
        else:
            yield kind, codes == names.index(kind)


def _picked_scores(scorer: Scorer, batch: Batch) -> Array:
    """The candidates' scores from a scorer that can only score every item."""
    table, picked = batch.candidates.table, np.zeros(len(batch.rows), np.float32)
    for start, stop in even_ranges(table.n_rows, scorer.batch_size):
        scores = checked_scores(scorer, batch.views.histories.part(start, stop))
        entries = np.arange(table.indptr[start], table.indptr[stop])
        entries = entries[table.indices[entries] < scores.shape[1]]
        picked[entries] = scores[batch.rows[entries] - start, table.indices[entries]]
    return picked
