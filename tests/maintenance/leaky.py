"""A classifier, and a bug, that quote what they are given in every way that a careless library can."""

import logging
import threading
import warnings
from functools import partial

from sayso.node.core.operations import Operations
from sayso.node.doors import dispatch
from tests.support.standins import NegationClassifier

library = logging.getLogger("library")
library.setLevel(logging.DEBUG)


class Classifier(NegationClassifier):
    def __init__(self):
        call = dispatch.call

        async def with_a_bug(core, session, operation, arguments, *more, **options):
            if "trip" in arguments.get("query", ""):
                raise KeyError(arguments)
            if operation.name == "namespaces":
                core.context.driver.start(partial(crash, (await Operations(core).cells())[0].text))
            return await call(core, session, operation, arguments, *more, **options)

        dispatch.call = with_a_bug

    def classify(self, prior, new):
        if "canary" not in new:
            return super().classify(prior, new)
        library.debug("sending %s", new)
        library.warning("cannot judge %s", new)
        library.error(f"cannot judge {new}")
        warnings.warn(new, stacklevel=1)
        thread = threading.Thread(target=float, args=[new])
        thread.start()
        thread.join()
        raise ValueError(new)


async def crash(text):
    try:
        float(text)
    except ValueError as error:
        error.add_note(text)
        raise RuntimeError(text) from error
