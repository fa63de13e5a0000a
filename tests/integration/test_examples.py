"""The recipes and the formats, each before its real validator."""

import json
import re
import shlex
import subprocess
import textwrap

import pytest

from preflight import formats
from tests.fakes.build import ROOT, VENDOR
from tests.manual.pages import blocks
from tests.netns import preflight_on, script
from tests.samples import sample
from tests.support import need

pytestmark = pytest.mark.integration

EXAMPLES = ROOT / "examples"
FILES = sorted(path for path in EXAMPLES.iterdir() if path.is_file())
TOOLS = VENDOR / "validators/bin"
HOSTILE = sample(name='\x1b[31m"a\\|<b>]]>', summary="\n\x00 | x=1 \udc80", host="显卡")
KUBERNETES = ([TOOLS / "kubernetes-validate", "--strict"], ("restartPolicy: N", "restartPolice: N"))
SYSTEMD = ["systemd-analyze", "verify", "--recursive-errors=no"]
# file: (validator, an edit that it has to refuse)
VALIDATORS = {
    "github-workflow.yml": ([VENDOR / "actionlint/bin/actionlint"], ("steps:", "step:")),
    "github-shared-runner.yml": ([VENDOR / "actionlint/bin/actionlint"], ("steps:", "step:")),
    "github-runner-hook.sh": (["shellcheck"], ('"$PREFLIGHT"', '"$PREFLIGHT')),
    "gitlab-ci.yml": (
        [TOOLS / "check-jsonschema", "--builtin-schema=vendor.gitlab-ci"],
        ("max: 2", "max: 3"),
    ),
    "crontab": (["crontab", "-n"], ("*/15 * * * *", "*/15 * * *")),
    "preflight.service": (SYSTEMD, ("Type=", "Typ=")),
    "preflight.timer": (SYSTEMD, ("OnBootSec", "OnBoot")),
    "slurm-hook.sh": (["shellcheck"], ('"$OFF"', '"$OFF')),
    "kubernetes-job.yaml": KUBERNETES,
    "kubernetes-cluster.yaml": KUBERNETES,
    "prometheus-alerts.yml": (["promtool", "check", "rules"], ("[5m]", "[5]")),
}
PERFORMANCE = r"print join ' ', map $_->label, Monitoring::Plugin::Performance->parse_perfstring((split /\|/, <>)[1])"  # noqa: E501


def run(*command, **more):
    need(command[0])
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **more)


def test_every_recipe_is_tested():
    apart = {"Jenkinsfile", "node-problem-detector.json", "grafana-dashboard.json", "helm"}
    assert {path.name for path in EXAMPLES.iterdir()} == {*VALIDATORS, *apart}


@pytest.mark.parametrize("name", VALIDATORS)
def test_the_validator_takes_the_recipe_and_refuses_a_slip(tmp_path, name):
    validator, slip = VALIDATORS[name]
    for path in FILES:
        installed = path.read_text().replace("/opt/preflight/bin/preflight", "/bin/true")
        (tmp_path / path.name).write_text(installed)
    done = run(*validator, name, cwd=tmp_path)
    assert done.returncode == 0, done
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(*slip))
    assert run(*validator, name, cwd=tmp_path).returncode != 0


def test_the_recipes_use_real_options(machine):
    recipes = "".join(path.read_text() for path in FILES)
    lines = re.findall(r'(?m)(?:preflight|PREFLIGHT") (--\w.*?)(?: \|\||[\\$]|$)', recipes)
    detector = json.loads((EXAMPLES / "node-problem-detector.json").read_text())
    assert len(lines) >= 6
    for line in (*lines, shlex.join(detector["rules"][0]["args"])):
        words = re.sub(r"(--report \w+=)\S+", r"\1out", line)
        words = re.sub(r"(--history[ =])\S+", r"\1history.db", words).split()
        assert machine.command(*words).err == "", line


@pytest.mark.parametrize(
    ("settings", "leaves"), [({"wrong": "pf_add"}, True), ({"compute_mode": 2}, False)]
)
def test_only_a_faulty_runner_leaves_its_pool(machine, settings, leaves):
    program = preflight_on(machine.nvidia(**settings))
    leave = script(machine.folder / "leave", "echo OFFLINE")
    env = {
        "PREFLIGHT": str(program),
        "LEAVE_POOL": str(leave),
        "PATH": f"{machine.folder}:/usr/bin:/bin",
    }
    hook = run("bash", "-e", EXAMPLES / "github-runner-hook.sh", env=env)
    assert (hook.returncode, "OFFLINE" in hook.stdout) == (5 if leaves else 4, leaves)
    build = run(
        "groovy",
        ROOT / "tests/data/jenkins.groovy",
        EXAMPLES / "Jenkinsfile",
        env=env,
        cwd=machine.cwd,
    )
    assert f"preflight exited {hook.returncode}" in build.stdout, build
    assert ("OFFLINE preflight: cuda:0 wrong-result" in build.stdout) == leaves


def test_the_alerts_fire_when_they_should():
    done = run("promtool", "test", "rules", ROOT / "tests/data/alerts.yml")
    assert done.returncode == 0, done


@pytest.mark.parametrize("report", [sample(None), sample("timeout"), HOSTILE])
def test_the_formats_are_valid(report):
    schema = VENDOR / "junit-10.xsd"
    need(schema)
    validators = {
        "junit": ("xmllint", "--noout", "--schema", schema, "-"),
        "prometheus": ("promtool", "check", "metrics"),
        "nagios": ("perl", "-MMonitoring::Plugin::Performance", "-e", PERFORMANCE),
    }
    for name, validator in validators.items():
        done = run(*validator, input=formats.load(name).render(report))
        assert done.returncode == 0, done
    assert done.stdout == "devices healthy time"


def test_actionlint_takes_the_workflows_and_a_use_of_the_action(tmp_path):
    actionlint = VENDOR / "actionlint/bin/actionlint"
    done = run(actionlint, *(ROOT / ".github/workflows").iterdir())
    assert done.returncode == 0, done
    run("git", "init", tmp_path)
    (tmp_path / "action.yml").write_text((ROOT / "action.yml").read_text())
    (workflow := tmp_path / ".github/workflows/use.yml").parent.mkdir(parents=True)
    [step] = blocks("docs/install.md", "yaml")
    step = textwrap.indent(re.sub(r"OWNER\S+", "./", step), " " * 6)
    for name, code in (("extras", 0), ("extra", 1)):
        job = "on: push\njobs:\n  gate:\n    runs-on: ubuntu-24.04\n    steps:\n"
        workflow.write_text(job + step.replace("extras", name))
        assert run(actionlint, cwd=tmp_path).returncode == code
