"""Draws the chart in docs/performance.md from that page's own table: `python -m benchmarks.chart`."""

from html import escape

from benchmarks.environment import ROOT

PAGE, IMAGE = ROOT / "docs" / "performance.md", ROOT / "docs" / "images" / "speed.svg"
WIDTH, LEFT, TOP, ROW, LONGEST = 800, 270, 56, 30, 400


def leads(page):
    """Each job of the first table with a `faster by` column: its lowest ratio, and that peer."""
    table = page[page.index("| job | alsoliked | peer |") :].partition("\n\n")[0]
    found, job = {}, ""
    for line in table.splitlines()[2:]:
        named, _, peer, _, ratio, _ = (cell.strip() for cell in line.split("|")[1:-1])
        job, lead = named or job, (float(ratio.removesuffix("×")), peer)
        found[job] = min(lead, found.get(job, lead))
    return found


def drawn(jobs):
    unit, bottom = LONGEST / max(ratio for ratio, _ in jobs.values()), TOP + ROW * len(jobs)
    marks = []
    for place, (job, (ratio, peer)) in enumerate(jobs.items()):
        top, length = TOP + ROW * place, ratio * unit
        marks += [
            f'<text x="{LEFT - 10}" y="{top + 15}" text-anchor="end">{escape(job)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.1f}" height="20" rx="2" fill="#2f6fdb"/>',
            f'<text x="{LEFT + length + 8:.1f}" y="{top + 15}">{ratio:g}× {escape(peer)}</text>',
        ]
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="20" y="32" font-size="15" font-weight="bold">'
        "Times as fast as the fastest peer, on 20 million synthetic ratings</text>",
        *marks,
        f'<path d="M{LEFT + unit:.1f} {TOP - 6}V{bottom}" stroke="#1f2328" stroke-dasharray="3 3"/>',
        f'<text x="{LEFT + unit:.1f}" y="{bottom + 16}" text-anchor="middle">the peer</text>',
        "</svg>\n",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    IMAGE.write_text(drawn(leads(PAGE.read_text(encoding="utf-8"))), encoding="utf-8")
