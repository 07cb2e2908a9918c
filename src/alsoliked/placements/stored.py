"""The placements and their experiments, as the changes in the event log have left them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from alsoliked.data.origin.ledger import digest
from alsoliked.events.log import Change
from alsoliked.placements.experiment import Experiment
from alsoliked.placements.placement import Placement, Settings


@dataclass(frozen=True)
class StoredPlacement:
    """One placement today, and every experiment that it has had, oldest first."""

    settings: Settings | None = None
    """None once it has been deleted. Its results stay readable."""
    placement: Placement = field(default_factory=lambda: Placement.parse({}))
    experiments: tuple[Experiment, ...] = ()

    @property
    def running(self) -> Experiment | None:
        return self.experiments[-1] if self.experiments and self.experiments[-1].ended is None else None

    def after(self, change: Change) -> "StoredPlacement":
        """The placement once `change` has replaced or deleted it. Another design is another experiment."""
        settings, old = change.body or {}, self.running
        new, experiments = Experiment.parse(settings), list(self.experiments)
        if old and new and old.design == new.design:
            experiments[-1] = replace(new, id=old.id, started=old.started)
        else:
            if old:
                experiments[-1] = replace(old, ended=change.received)
            if new:
                # The id also draws the arms, so a rerun gives the users new ones.
                n_runs = sum(each.design == new.design for each in experiments)
                id = f"{digest(change.subject, new.design, n_runs) % 2**48:012x}"
                experiments.append(replace(new, id=id, started=change.received))
        return StoredPlacement(change.body, Placement.parse(settings), tuple(experiments))


def placements_after(
    stored: Mapping[str, StoredPlacement], changes: Iterable[Change]
) -> dict[str, StoredPlacement]:
    """Each placement that there has ever been, by name, once the log's `changes` have been applied."""
    latest = dict(stored)
    for change in changes:
        if change.kind == "placement":
            latest[change.subject] = latest.get(change.subject, StoredPlacement()).after(change)
    return latest
