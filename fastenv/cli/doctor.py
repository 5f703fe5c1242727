"""`fastenv doctor`"""

from fastenv.cli import terminal


def doctor() -> None:
    """Show the versions, processor, cache, compiler, ns-3, GPU and extras, and how to get what is missing."""
    from fastenv.doctor import examine

    findings = examine()
    width = max(len(finding.subject) for finding in findings)
    # Not a table, which would fold the paths and commands that are here to be copied.
    for finding in findings:
        heading = f"{finding.subject:{width}}  {'ok' if finding.ok else 'missing':7}  "
        first, *others = finding.detail.splitlines()
        terminal.say(heading + first, *(" " * len(heading) + line for line in others))
