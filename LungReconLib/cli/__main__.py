import sys

from LungReconLib.cli.main import main

sys.exit(main())
