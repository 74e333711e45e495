"""What every tab is given: the queue, the reader's language, and what the reader may do."""

import re
from dataclasses import dataclass
from typing import Any

from webui.actions.confine import confine
from webui.core.i18n import Translator
from webui.core.problems import OptionsT, ProblemError
from webui.core.spec import JobSpec
from webui.jobs.job import Job
from webui.jobs.manager import Manager
from webui.system.hosting import Hosting
from webui.ui.views.panels import Panels


@dataclass(frozen=True)
class Context:
    manager: Manager
    words: Translator
    hosting: Hosting
    is_visitor: bool = False  # who may chat and look

    @property
    def panels(self) -> Panels:
        return Panels(self.manager, self.words, self.hosting, may_act=not self.is_visitor)

    def remark(self, key: str, /, **params: Any) -> str:
        """Returns the HTML of a message in the reader's language."""
        return self.panels.remark(self.words(key, **params))

    def refusal(self, refused: ProblemError) -> str:
        """Returns the HTML that says why something was refused."""
        return self.panels.notice([refused.problem])

    def confined(self, options: OptionsT) -> OptionsT:
        """Returns the options, or raises if they reach something that a hosted page may not."""
        confine(options, self.hosting, self.manager.workspace)
        return options

    def submit(self, spec: JobSpec) -> Job:
        return self.manager.submit(self.confined(spec))

    def free_name(self, wish: str, suffixes: tuple[str, ...] = ("",)) -> str:
        """Returns the name nearest to `wish` that is free with each of the suffixes."""
        return self.manager.workspace.free_name(wish, self.manager.unfinished_names(), suffixes)

    def next_name(self, name: str, suffixes: tuple[str, ...] = ("",)) -> str:
        """Returns the free name that follows this one: `a-3` after `a` and `a-2`, but `gpt-4-2` after `gpt-4`."""
        if numbered := re.fullmatch(r"(?P<stem>.+)-(?P<number>\d{1,3})", name):
            following = self.free_name(numbered["stem"], suffixes)
            _, _, number = following.removeprefix(numbered["stem"]).partition("-")
            if int(number or 1) > int(numbered["number"]):
                return following
        return self.free_name(name, suffixes)
