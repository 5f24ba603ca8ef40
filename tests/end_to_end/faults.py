"""Producers that can be killed, frozen and cut off."""

import signal

from metrics import reading
from program import eventually


def await_batches(trainer, port, count):
    """Returns how many batches the trainer has had, or NaN once it has ended."""
    eventually(lambda: trainer.poll() is not None or reading(port, "batches_total") >= count)
    return reading(port, "batches_total")


class FaultyProducer:
    """One producer, behind a `Link` of its own unless `link` is just an address."""

    def __init__(self, glmfeed, link, *flags):
        self.glmfeed, self.flags = glmfeed, ["--delay", "3ms", "--quiet", "--stay", *flags]
        self.link = None if isinstance(link, str) else link
        self.address = link.address if self.link else link
        self.faults = ["kill", "freeze", "partition"] if self.link else ["kill", "freeze"]
        self.start()

    def start(self):
        self.process = self.glmfeed.start("produce", "--connect", self.address, *self.flags)

    def heal(self):
        if self.link:
            self.link.is_up.set()
        self.process.send_signal(signal.SIGCONT)

    def suffer(self, fault):
        self.heal()
        if fault == "freeze":
            self.process.send_signal(signal.SIGSTOP)
        elif fault == "partition":
            self.link.is_up.clear()
        else:
            self.process.kill()
            self.process.communicate()
            self.start()


class FaultInjector:
    """Gives random producers random faults. The oldest fault heals when no producer would work."""

    def __init__(self, producers, chance):
        self.producers, self.chance, self.impaired = producers, chance, []

    def inject(self):
        producer = self.chance.choice(self.producers)
        producer.suffer(fault := self.chance.choice(producer.faults))
        self.impaired = [other for other in self.impaired if other is not producer]
        self.impaired += [producer] * (fault != "kill")
        if len(self.impaired) == len(self.producers):
            self.impaired.pop(0).heal()
        return fault

    def heal(self):
        while self.impaired:
            self.impaired.pop().heal()
