"""Random sequences of runs on two hosts that share one history, against a plain model."""

import secrets
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from preflight.backends.base.sensors import Labels
from preflight.backends.base.types import Identity
from preflight.core.check_spec import LEVELS
from preflight.core.errors import Unavailable
from preflight.core.finding import failed, passed
from tests.fakes.pool import FakePool

MIB = 1 << 20
MEMORY = {None: 900, "50%": 500, "100%": 1000, "16MiB": 16, "950MiB": 950}  # of 1,000 MiB
CAUSES = {
    "ecc": "memory-fault",
    "malloc": "kernel-fault",
    "memory-sweep": "memory-fault",
    "torch": "wrong-result",
}
PROBES = {"init", "malloc", "memory-sweep"}
HOSTS, SLOTS = st.sampled_from("ab"), st.integers(0, 1)


@dataclass(eq=False)
class Card:
    """What the model knows of one card."""

    serial: str
    faults: list = field(default_factory=list)  # as (check, level, MiB, the probes before it)
    state: str = "healthy"
    last_host: str = ""
    unreported: list = field(default_factory=list)

    def change_to(self, state):
        is_quiet = {self.state, state} == {"healthy", "replaced"}
        if state != self.state and not is_quiet:
            self.unreported.append(f"{self.state} -> {state}")
        self.state = state


class History(RuleBasedStateMachine):
    @initialize(vendor=st.sampled_from(["cuda", "ascend"]))
    def start(self, vendor):
        self.vendor, self.token, self.cards = vendor, secrets.token_hex(8), []
        self.folder = tempfile.TemporaryDirectory()
        self.slots = {host: [self.new_card(), self.new_card()] for host in "ab"}
        self.seen = {}  # the cards that each host name had in its last run

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def new_card(self):
        self.cards.append(Card(f"SN{len(self.cards) + 1}"))
        return self.cards[-1]

    @rule(host=HOSTS, slot=SLOTS)
    def replace_a_card(self, host, slot):
        self.slots[host][slot] = self.new_card()

    @rule(here=SLOTS, there=SLOTS)
    def swap_cards_between_the_hosts(self, here, there):
        a, b = self.slots["a"], self.slots["b"]
        a[here], b[there] = b[there], a[here]

    def identity(self, slot, card, has_dcmi):
        """Both hosts have the same PCI addresses and device nodes."""
        pci, visible_as = f"0000:0{slot}:00.0", ("VISIBLE", str(slot))
        if self.vendor == "cuda":
            key = f"cuda/{self.token}/{card.serial}"
            return Identity("H100", f"GPU-{card.serial}", pci, key, visible_as, has_unique_key=True)
        node = f"ascend/{self.token}/davinci{slot}"
        key, pci = (f"ascend/{self.token}/{pci}", pci) if has_dcmi else (node, None)
        return Identity("910B", None, pci, key, visible_as, node_key=node)

    def pool(self, cards, has_dcmi, mib, failure):
        tested = {"tested_bytes": mib * MIB, "tested_percent": round(mib / 10)}
        script = {"memory-sweep": passed("").with_metrics(**tested)}
        for slot, card in enumerate(cards):
            script[slot, "identify"] = self.identity(slot, card, has_dcmi)
            script[slot, "labels"] = Labels(serial=card.serial if has_dcmi else None)
        if failure:
            script[failure] = failed(CAUSES[failure[1]], "")
        if not has_dcmi:
            script.update({(slot, "ecc"): Unavailable("no DCMI") for slot in (0, 1)})
        return FakePool(script, **{self.vendor: 2})

    def note_places(self, name, cards):
        for before in self.seen.get(name, []):
            if before not in cards and before.last_host == name:
                before.change_to("replaced")
        self.seen[name] = [*cards]

    @staticmethod
    def update(card, ran, failed_check, level, mib):
        """`ran` has the checks that the worker was really asked for, and that gave a result."""
        passed_checks = ran - {failed_check}

        def is_disproved(check, then_level, then_mib, then_probes):
            needs_memory = "memory-sweep" in {check, *then_probes}
            return (
                {check, *then_probes} <= passed_checks
                and LEVELS.index(level) >= LEVELS.index(then_level)
                and (mib >= then_mib or not needs_memory)
            )

        card.faults = [fault for fault in card.faults if not is_disproved(*fault)]
        if failed_check in ran:
            load = ran & PROBES if failed_check == "ecc" else set()
            card.faults.append((failed_check, level, mib, load))
        causes = ", ".join(sorted({CAUSES[check] for check, *_ in card.faults}))
        card.change_to(f"faulty ({causes})" if causes else "healthy")

    @rule(
        host=HOSTS,
        command=st.sampled_from(["cron", "cron", "gate", "pick"]),
        level=st.sampled_from(["passive", "quick", "standard", "standard"]),
        memory=st.sampled_from(list(MEMORY)),
        skip=st.sampled_from([None, None, "ecc", "malloc", "depth"]),
        with_torch=st.booleans(),
        failure=st.none() | st.tuples(SLOTS, st.sampled_from(list(CAUSES))),
        twist=st.sampled_from([None, None, "a new container", "DCMI fails"]),
    )
    def run(self, host, command, level, memory, skip, with_torch, failure, twist):
        cards = self.slots[host]
        name = f"{host}-{secrets.token_hex(4)}" if twist == "a new container" else host
        # Without DCMI, nothing can show that a card was changed since this host last saw it.
        has_dcmi = twist != "DCMI fails" or self.vendor == "cuda" or self.seen.get(name) != cards
        memory = memory if level == "standard" else None
        pool = self.pool(cards, has_dcmi, MEMORY[memory], failure)
        options = {"level": level, "memory": memory, "host_name": name}
        options["skip"] = [skip, "all-reduce"]
        options["history"] = Path(self.folder.name, "history.db")
        options["framework"] = "torch" if with_torch and level != "passive" else None
        if command == "pick":
            report = pool.pick(1, **options).report
        else:
            report = pool.run(only_changes=command == "cron", **options)

        self.note_places(name, cards)
        for slot, card in enumerate(cards):
            ran = set(pool.called(slot)) - (set() if has_dcmi else {"ecc"})
            failed_check = failure[1] if failure and failure[0] == slot else None
            self.update(card, ran, failed_check, level, MEMORY[memory])
            card.last_host = name
        expected = ["faulty" if card.faults else "healthy" for card in cards]
        assert [device.verdict for device in report.devices] == expected
        assert all(not cards[int(picked[-1])].faults for picked in report.picked)
        if command == "cron":
            self.assert_each_change_is_reported_once(report, name)

    def assert_each_change_is_reported_once(self, report, name):
        due = [card for card in self.cards if card.last_host == name]
        reported = (line.partition(": ")[2].partition(", at ")[0] for line in report.changes)
        assert Counter(reported) == Counter(line for card in due for line in card.unreported)
        for card in due:
            card.unreported.clear()


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=40, stateful_step_count=25)
