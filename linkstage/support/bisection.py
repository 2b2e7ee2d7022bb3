"""Bisection to the items that make a link step fail, so that the step succeeds for the others."""

from collections.abc import Callable, Collection, Sequence

from sdfg.linkstage.support.options import UsageError


def isolate_failures[Item, Result](
    items: Sequence[Item],
    attempt: Callable[[list[Item]], Result],
    find_failed_items: Callable[[Exception], Collection[Item]] = lambda _: (),
) -> tuple[Result, dict[Item, Exception]]:
    """Return the result of `attempt` for the largest subset of `items` that it accepts, and the
    error of each other item. The last successful attempt is the one for that subset.

    Failing items are found by bisection, unless `find_failed_items` extracts them from the error.
    An error that persists with no items is raised, as is any UsageError or OSError.
    """
    accepted_items: list[Item] = []
    errors: dict[Item, Exception] = {}
    results: list[Result] = []
    pending_groups = [list(items)]
    while pending_groups:
        group = pending_groups.pop()
        try:
            results = [attempt([*accepted_items, *group])]
            accepted_items += group
        except UsageError, OSError:
            raise
        except Exception as error:
            if not group:
                raise
            reported_items = find_failed_items(error)
            failed_items = (
                group if len(group) == 1 else [item for item in group if item in reported_items]
            )
            errors |= dict.fromkeys(failed_items, error)
            if not failed_items:
                pending_groups += (group[len(group) // 2 :], group[: len(group) // 2])
            elif remaining_items := [item for item in group if item not in errors]:
                pending_groups.append(remaining_items)
                continue
            if not results:
                pending_groups.append([])
    return results[0], errors
