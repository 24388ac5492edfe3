import sys

from aucwatch.errors import ConfigError, Failure
from aucwatch.forward.plan import handed_over
from aucwatch.forward.server import run
from aucwatch.service.logs import log_as, say_failure

plan = handed_over()
log_as(plan.log_format)
try:
    run(plan)
except Failure as error:
    say_failure(error)
    sys.exit(2 if isinstance(error, ConfigError) else 1)
