"""What a calibration did, as it is told to the user."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SetAside:
    """A take that the head does not learn, and why."""

    label: str
    reason: str


@dataclass(frozen=True)
class Calibration:
    """The result of a calibration. As a string it is a few lines for the wearer.

    Attributes:
        adopted: Whether the wearer's head now includes what was given.
        reason: Why, or why not.
        verified: Whether the gain was measured on signal that was held out.
        before: The old head's accuracy on that signal, or for a value its mean error.
        after: The same for the new head.
        learnt_s: The seconds of signal that were learnt, by class.
        new_classes: The classes that the head did not know before.
        set_aside: The takes that were not learnt.
        confused: Pairs of a class and the other that it is still taken for.
        record_next: The classes of which another take would help most.
        replaced: The earlier takes that a redone class has shown to be wrong.
    """

    adopted: bool
    reason: str
    verified: bool = False
    before: float | None = None
    after: float | None = None
    learnt_s: dict[str, float] = field(default_factory=dict)
    new_classes: list[str] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)
    confused: list[tuple[str, str]] = field(default_factory=list)
    record_next: list[str] = field(default_factory=list)
    replaced: list[SetAside] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"{'Adopted' if self.adopted else 'Not adopted'}: {self.reason}."]
        if self.learnt_s:
            parts = [
                f"{name or 'signal'} ({seconds:.0f} s)" for name, seconds in self.learnt_s.items()
            ]
            lines.append(f"Learnt from: {', '.join(parts)}.")
        if self.new_classes:
            lines.append(f"New classes: {', '.join(self.new_classes)}.")
        lines += [f"Set aside: a take of '{take.label}' {take.reason}." for take in self.set_aside]
        lines += [
            f"Replaced: an earlier take of '{take.label}', which {take.reason}."
            for take in self.replaced
        ]
        lines += [
            f"Still confused: '{name}' is taken for '{other}'." for name, other in self.confused
        ]
        if self.record_next:
            lines.append(f"Record next: {', '.join(self.record_next)}.")
        return "\n".join(lines)
