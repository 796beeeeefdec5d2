"""What the scan's formats for people say in the same way."""

from logtriage.report.model import Report
from logtriage.report.scan.model import Candidate, Cause, ScannedLog, Share, Summary
from logtriage.report.wording import IMPACT_LABELS, VERDICT_LABELS, plural

CAUSES = "Causes, by the number of logs"
CANDIDATES = "Messages that no rule knows (candidates for new rules)"
SHOWN_CANDIDATES = 10
_SHOWN_SHARES = 4


def _has_only_unknown_warnings(log: Report) -> bool:
    return bool(log.unrecognized) and log.verdict in (None, "harmless")


def label(log: ScannedLog) -> str:
    if log.error:
        return "UNREADABLE"
    if _has_only_unknown_warnings(log):
        return "UNKNOWN WARNINGS"
    return VERDICT_LABELS[log.verdict] if log.verdict else "NO KNOWN PROBLEM"


def gist(log: ScannedLog) -> str:
    if log.error:
        return log.error
    if _has_only_unknown_warnings(log):
        return log.unrecognized[0].text
    serious = [finding for finding in log.findings if finding.verdict != "harmless"]
    if not serious:
        return "No known problem" + ("; see its notes" if log.notes else "")
    first = serious[0]
    more = f"; {len(serious) - 1:,} more" if serious[1:] else ""
    return f"{first.title} ({first.confidence}; {IMPACT_LABELS[first.impact]}{more})"


def shares(values: list[Share]) -> str:
    shown = [f"{share.value} ({share.logs:,})" for share in values[:_SHOWN_SHARES]]
    return "; ".join([*shown, *(["..."] if values[_SHOWN_SHARES:] else [])])


def cause_title(cause: Cause) -> str:
    """Says so when the title is only that of some of the logs."""
    is_example = len(cause.titles) > 1 and cause.title == cause.titles[0].value
    return f"For example: {cause.title}" if is_example else cause.title


def reach(candidate: Candidate) -> str:
    return f"{'error' if candidate.is_error else 'warning'}, {plural(candidate.count, 'time')}"


def totals_line(summary: Summary) -> str:
    totals = summary.totals
    counts = {str(VERDICT_LABELS[verdict]).lower(): totals.verdicts.get(verdict, 0) for verdict in VERDICT_LABELS}
    counts["undetermined"] -= totals.unreadable
    counts |= {"without a finding": totals.verdicts.get("none", 0), "unreadable": totals.unreadable}
    parts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return plural(totals.logs, "log") + (f": {parts}." if parts else ".")
