"""``python -m gsa_widgets.cli`` is ``gsa-report``."""

from . import main

raise SystemExit(main())
