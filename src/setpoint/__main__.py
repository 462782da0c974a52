import sys

from setpoint._cli.main import main

sys.exit(main())
