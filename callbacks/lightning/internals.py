"""Every use of a name that Lightning does not publish. A test fails when one of them goes."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytorch_lightning import LightningModule, Trainer


def repeat_cut_validation(trainer: Trainer, *, unranked: bool) -> None:
    """Make a run that resumes within a validation run that validation again, whole.

    Lightning would skip it, which loses an epoch that may be the best, or run only as many batches as were left, which
    scores some of the cases as if they were all. `unranked` says that all batches ran, but their score was not kept.
    Before 2.5, Lightning has no restart stages and always validates again, so only the count of batches matters.
    """
    loop = trainer.fit_loop.epoch_loop.val_loop
    batches = loop.batch_progress.current
    if unranked or batches.ready > batches.completed or (batches.ready and not loop.batch_progress.is_last_batch):
        loop._restart_stage = "restarted_mid_evaluation"
    batches.reset()


@contextmanager
def logging_from(module: LightningModule, hook: str) -> Iterator[None]:
    """Within it, `module.log` files its values under `hook`."""
    current, module._current_fx_name = module._current_fx_name, hook
    try:
        yield
    finally:
        module._current_fx_name = current


def keys_logged_outside(trainer: Trainer, hook: str) -> set[str]:
    """The keys that the running loop has had from any other hook."""
    return {each.meta.name for each in (trainer._results or {}).values() if each.meta.fx != hook}
