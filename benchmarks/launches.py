"""A way in between an optimizer's step and the launch that follows it."""

from collections.abc import Callable

from torch.optim.optimizer import _global_optimizer_post_hooks, register_optimizer_step_post_hook


def before_each_launch(callback: Callable[[], None]) -> None:
    hook = register_optimizer_step_post_hook(lambda *_: callback())
    _global_optimizer_post_hooks.move_to_end(hook.id, last=False)  # type: ignore[attr-defined]
