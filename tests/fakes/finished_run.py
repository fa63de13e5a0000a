"""The exit code, output and report of a command that ran on a simulated machine."""


class Run:
    """What a finished command left."""

    def __init__(self, done):
        self.code = done.returncode
        self.out = done.stdout
        self.err = done.stderr
        self.report = None  # `Machine.run` sets it
        self.words = " ".join(self.out.split())  # the table, without its line breaks

    def device(self, name):
        return next(device for device in self.report["devices"] if device["id"] == name)

    def check(self, name, device=None):
        owner = self.device(device) if device else self.report
        return next(check for check in owner["checks"] if check["name"] == name)

    @property
    def verdicts(self):
        return {device["id"]: device["verdict"] for device in self.report["devices"]}

    def found(self, *statuses):
        """As {(device or "host", check, cause)}."""
        owners = [("host", self.report), *((d["id"], d) for d in self.report["devices"])]
        return {
            (owner, check["name"], check["cause"])
            for owner, holder in owners
            for check in holder["checks"]
            if check["status"] in statuses
        }

    @property
    def failures(self):
        return self.found("fail", "error")

    @property
    def warnings(self):
        return self.found("warn")

    def __repr__(self):
        return f"exit {self.code}\n{self.out}{self.err}"
