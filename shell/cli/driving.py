"""Whether Ctrl-C has a turn to cancel."""

from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply


class Driving:
    """Leaving cancels only a turn that we began. Ctrl-C also stops one that we took up.

    A turn that another process drives is left alone. `on_progress` tells only of our own work.
    """

    def __init__(self) -> None:
        self.is_ours = False

    def on_progress(self, progress: Progress) -> None:
        if progress.type in ("thinking", "tool_execution"):
            self.is_ours = True
        elif progress.type in ("complete", "error"):
            self.is_ours = False

    def on_message(self, reply: Reply) -> None:
        """A turn that has stopped to wait is nobody's."""
        self.is_ours = False
