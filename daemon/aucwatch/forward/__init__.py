"""The forwarder: it keeps requests on its disk as they came, and passes them on to a daemon, which reads them.

`intake` takes a request, `spool` keeps it and `relay` sends it. To stay small, nothing here may import numpy, and so
nothing may import the config's code: `aucwatch run` reads the config, and hands the process over with a `Plan`.
"""
