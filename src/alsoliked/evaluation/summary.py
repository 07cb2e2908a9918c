"""Everything that a report shows, in whatever form."""

from dataclasses import dataclass

from alsoliked.data.interactions import Interactions
from alsoliked.evaluation import wording
from alsoliked.evaluation.contest import Contest
from alsoliked.evaluation.standings import Standings


@dataclass(frozen=True)
class Summary:
    source: str | None
    sizes: dict[str, int]
    contest: Contest
    standings: Standings
    verdict: wording.Verdict
    findings: list[str]
    notes: list[str]

    @classmethod
    def of(cls, data: Interactions, contest: Contest, split_notes: list[str]) -> "Summary":
        standings = Standings.of(contest)
        verdict = wording.verdict(standings, contest.rules.n)
        return cls(
            source=wording.without_folders(data.report.how.get("source")),
            sizes={
                "ratings" if data.scale else "interactions": len(data),
                "users": data.n_users,
                "items": data.n_items,
            },
            contest=contest,
            standings=standings,
            verdict=verdict,
            findings=wording.findings(standings, verdict.outcome),
            notes=wording.notes(contest, standings, split_notes, data.scale is not None),
        )
