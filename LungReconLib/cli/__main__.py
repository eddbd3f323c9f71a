from LungReconLib.cli.main import run

run()
