"""Replaying several drives at once, and telling what they showed."""

from functools import partial
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.settings import Settings
from drivewatch_services.offline.replay import Choices, account_of
from drivewatch_services.parallel import workers_at
from drivewatch_services.reports.account import Account
from drivewatch_services.reports.export import write_alarms
from drivewatch_services.terminal import warn


def tell_all(
    paths: list[Path],
    settings: Settings,
    choices: Choices,
    cluster: str | None,
    report: Path | None,
    alarms: Path | None,
) -> list[Account]:
    jobs = [partial(account_of, path.absolute() if cluster else path, str(path), settings, choices) for path in paths]
    with workers_at(cluster) as workers:
        results = workers.attempt(jobs, "Replaying drives")
    accounts = [result for result in results if isinstance(result, Account)]
    for account in accounts:
        print(*[account.name] * (len(paths) > 1), *account.incidents, account.totals(), sep="\n")
    failures = [
        naming(str(path), result) for path, result in zip(paths, results, strict=True) if isinstance(result, UserError)
    ]
    tell(accounts, failures, report, alarms)
    return accounts


def naming(name: str, error: UserError) -> str:
    return str(error) if name in str(error) else f"{name}: {error}"


def tell(accounts: list[Account], failures: list[str], report: Path | None, alarms: Path | None) -> None:
    """Writes the files for the drives that could be judged, and only then raises for those that could not."""
    warn(f"{account.name}: {note}" for account in accounts for note in account.notes)
    if alarms and accounts:
        write_alarms(alarms, accounts)
    if report and accounts:
        from drivewatch_services.reports.page import write_page  # matplotlib is slow to import

        write_page(report, "drivewatch replay", accounts, failures)
    if failures:
        raise UserError("\n".join(failures))
