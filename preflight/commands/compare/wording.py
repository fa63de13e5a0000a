"""Turns the conclusion about the devices of one model into findings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from preflight.commands.compare import results
from preflight.commands.compare.decision import MAX_ROUNDS, Conclusion, Outcome
from preflight.commands.compare.options import FOLDER_VARIABLE, CompareOptions
from preflight.commands.compare.runs import Runner
from preflight.core import text
from preflight.core.finding import Finding, failed

_CAUSES = {"passed": "wrong-result", "failed": "job-fails", "overran": "hang"}
_VERBS = {"passed": "gave a different result", "failed": "failed", "overran": "did not end"}
_FIX_DETERMINISM = (
    "Seed every random generator, and do not compare times or paths. In torch, call "
    "torch.manual_seed and torch.use_deterministic_algorithms(True), set "
    "torch.backends.cudnn.benchmark = False, and on NVIDIA set CUBLAS_WORKSPACE_CONFIG=:4096:8."
)
_FIXES = {
    "fails-on-several": "Find out what those devices share, such as a NUMA node or a PCIe switch.",
    "no-majority": "Do not compare output that contains the device's name or index, or add more "
    "devices of this model.",
    "too-few-devices": "Use more devices of one model: at least two to locate a failure, and at "
    "least three to locate a different result.",
    "too-slow": "Raise --command-timeout to over three times the length of a normal run.",
    "not-repeated": (
        "If the runs share a port or a file, pass --serial, or let each use its own "
        f"${FOLDER_VARIABLE}. If the problem is rare, raise --repeat."
    ),
    "unproven": "Use a command that shows the problem more often, such as a test in a loop.",
}
_REASONS = {
    "fails-on-several": "it fails on half of the devices or more, but passes on the others",
    "fails-everywhere": "no single device is to blame",
    "not-deterministic": "the job is not deterministic, since its result varies on several devices",
    "no-majority": "the devices differ from each other, and no single device is the exception",
    "too-few-devices": "there are too few devices of this model to tell",
    "too-slow": "a run was killed, but the other runs were also close to the time limit, so it "
    "may not be a hang",
    "not-repeated": "the problem did not happen again when the command ran on one device at a time",
    "unproven": f"{MAX_ROUNDS} more rounds did not show whether the problem occurs on only one "
    "device",
}
NOTHING_FOUND = {
    "--match": "Correct the expression. It is matched against each line of stdout and stderr.",
    "--output": f"Make the command write these files into ${FOLDER_VARIABLE}.",
    "--torch": "The job has to use torch in a Python that reads PYTHONPATH. Do not start Python "
    "with -I or -E.",
}


def what_is_compared(options: CompareOptions) -> str:
    parts = {
        "exit codes": True,
        "matched output": options.match,
        "files": options.output,
        "torch operators": options.torch,
    }
    return text.listed(name for name, is_compared in parts.items() if is_compared)


class Wording:
    """`first` has the first runs of each place, which were made before the conclusion's own."""

    def __init__(
        self, conclusion: Conclusion, first: Mapping[str, Sequence[Outcome]], runner: Runner
    ) -> None:
        self._conclusion, self._runner = conclusion, runner
        self.runs = {name: [*runs, *conclusion.alone[name]] for name, runs in first.items()}

    def counts(self, runs: Sequence[Outcome]) -> str:
        """Count the odd outcomes, as in `2 of 9 runs failed`."""
        endings = Counter(each.ending for each in self._conclusion.odd(runs))
        total = text.pluralize(len(runs), "run")
        odd = [f"{count} of {total} {_VERBS[ending]}" for ending, count in endings.most_common()]
        return text.listed(odd) if odd else f"{total} passed"

    def _difference(self, names: Sequence[str]) -> str | None:
        """Describe how a result of one of these places differs from the usual one."""
        kept, key = self._runner.results, self._conclusion.usual
        usual = next((kept[name][key] for name in self.runs if key in kept[name]), None)
        odd = (result for name in names for other, result in kept[name].items() if other != key)
        return next((results.difference(result, usual) for result in odd if usual), None)

    def _failure(self, names: Sequence[str]) -> tuple[str | None, str | None]:
        """Return how a failed run ended, with what `explain` finds in its output, and its fix."""
        from preflight.logs.api import explain

        failures = self._runner.failures
        if not (failure := next((failures[name] for name in names if name in failures), None)):
            return None, None
        words, output = f"The command {failure.ending}", failure.output.decode(errors="replace")
        if found := explain(output).findings:
            return f"{words}. Its output shows {found[0].cause}: {found[0].summary}", found[0].fix
        last_line = output.strip().rpartition("\n")[2]
        return f"{words}: {text.clip(last_line, 200)}" if last_line else words, None

    def _sentences(self, *parts: str | None) -> str:
        first, *rest = (part.rstrip(".") for part in parts if part)
        return ". ".join([first, *(part[0].upper() + part[1:] for part in rest)])

    def blame(self, name: str) -> Finding:
        conclusion = self._conclusion
        peers = [
            peer
            for peer, runs in conclusion.alone.items()
            if runs and peer not in conclusion.blamed
        ]
        own, theirs = (
            conclusion.alone[name],
            [run for peer in peers for run in conclusion.alone[peer]],
        )
        [(ending, _)] = Counter(each.ending for each in conclusion.odd(own)).most_common(1)
        summary = self._sentences(
            f"the problem is specific to {name}: {self.counts(own)}",
            f"On {text.pluralize(len(peers), 'peer')}, {self.counts(theirs)}",
            "These runs were made one at a time, in random order",
            self._difference([name]),
            self._failure([name])[0],
        )
        return failed(_CAUSES[ending], summary, subject=name)

    def no_blame(self) -> Finding:
        kind, names = self._conclusion.kind, list(self.runs)
        troubled = [name for name in names if self._conclusion.odd(self.runs[name])]
        failure, fix = self._failure(troubled)
        every = [run for runs in self.runs.values() for run in runs]
        summary = self._sentences(
            f"{_REASONS[kind]}: {self.counts(every)}, on {text.truncated_list(troubled)}",
            self._difference(troubled),
            failure,
        )
        if kind == "fails-everywhere":
            return failed("command-failed", summary, fix)
        if kind == "not-deterministic":
            return failed(kind, summary, _FIX_DETERMINISM)
        return failed("inconclusive", summary, _FIXES[kind])
