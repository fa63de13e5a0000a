"""What `preflight selftest` prints."""

from preflight.core.selftest import Selftest
from preflight.formats import PLAIN, Style, table
from preflight.formats.layout import columns, paint, paragraph

_COLOURS = {"caught": "green", "missed": "red", "skipped": "dim", "unfinished": "yellow"}


def render(test: Selftest, style: Style = PLAIN) -> str:
    rows, notes = [], []
    for trial in test.trials:
        word = trial.result.upper() if trial.result == "missed" else trial.result
        cause = trial.cause if trial.result == "caught" else None
        result = paint(word, _COLOURS[trial.result], style)
        rows.append([trial.device, trial.fault, result, trial.check, cause or "-"])
        if trial.result != "caught" or style.verbose:
            where = f" ({trial.planted})" if trial.planted else ""
            notes += paragraph(f"{trial.device}, {trial.fault}{where}: {trial.summary}.", "", "  ")
    caught, missed, control = test.count("caught"), test.count("missed"), test.control
    facts = f"exit {test.exit_code}, {control.seconds:.1f} s, seed {control.seed}"
    outcome = f"{caught} of {caught + missed} injected faults were caught"
    outcome += ", and there was no time left for the rest" if test.count("unfinished") else ""
    outcome += "" if control.ok else ", and the run with no fault did not pass"
    return table.join(
        [
            columns(["device", "injected fault", "result", "by", "as"], rows) if rows else [],
            notes,
            *([] if control.ok else table.explanations(control, style)),
            paragraph(f"{'FAILED' if test.exit_code else 'PASSED'}: {outcome} ({facts})", "", "  "),
        ]
    )
